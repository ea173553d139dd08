"""The record of budgets, charges, results and releases. It never sees a row of data."""
