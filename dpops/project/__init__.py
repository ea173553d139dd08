"""The project file, and the lock that ties it to its ledger."""
