"""Secure noise and sampling: all the randomness that the privacy guarantee depends on."""
