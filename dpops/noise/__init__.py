"""All of the randomness that the guarantee rests on."""
