"""What mechanisms cost and what a limit admits. Only added noise needs dp-accounting."""
