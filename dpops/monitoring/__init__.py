"""Read-only views of the ledger: web pages, the JSON API, the report and Prometheus metrics.

This package never reads the training data, so it cannot leak it.
"""
