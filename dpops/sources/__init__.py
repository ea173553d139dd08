"""Where a project's rows come from."""
