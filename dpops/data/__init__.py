"""Reads data files into people's rows. Each cell is read as text and converted by itself."""
