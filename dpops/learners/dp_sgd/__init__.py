"""DP-SGD on Keras 3 and TensorFlow, and the export of what it trains."""
