"""Views of the ledger for people and for Prometheus. Nothing here can leak, as it reads no data."""
