"""What the learners share to write a SavedModel that takes raw columns. It needs TensorFlow."""
