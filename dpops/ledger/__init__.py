"""The database of budgets, charges, results and releases. It never reads a row of data."""
