"""The gate, approvals and publishing. All of it rests on the ledger alone."""
