"""The stages of a cycle. Those that need TensorFlow import it when they are called."""
