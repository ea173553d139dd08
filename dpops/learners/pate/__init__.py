"""PATE: teachers on disjoint people label public rows, and a student learns from those."""
