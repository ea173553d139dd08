"""Membership attacks and canary tests, which check that a model leaks no more than was charged."""
