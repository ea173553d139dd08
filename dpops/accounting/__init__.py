"""Privacy accounting: the cost of mechanisms, and whether a cost fits within a limit.

Only mechanisms with Gaussian noise need the dp-accounting package.
"""
