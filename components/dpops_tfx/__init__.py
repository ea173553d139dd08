"""TFX components that train under a privacy budget."""
