"""`dpops.fit`: trains, measures and deploys a caller's own Keras model."""
