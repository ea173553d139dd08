"""Proof that the ledger is whole: its hash chain, its witness, and recovery after a loss."""
