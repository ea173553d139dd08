"""The databases that can hold a ledger, and their addresses."""
