"""HTML from templates: escaped, with inline charts, and with nothing to fetch."""
