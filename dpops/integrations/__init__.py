"""Other privacy libraries, under the ledger."""
