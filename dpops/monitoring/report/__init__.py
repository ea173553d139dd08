"""The annex to a data protection impact assessment."""
