"""What mechanisms cost and what a limit admits. Only Gaussian noise needs dp-accounting."""
