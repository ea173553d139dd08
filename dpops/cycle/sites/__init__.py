"""Runs a cycle's stages across sites that keep their rows."""
