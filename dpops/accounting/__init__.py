"""What mechanisms cost and what a limit admits. Only `prices` needs dp-accounting."""
