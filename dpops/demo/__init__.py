"""Generated data for the demo."""
