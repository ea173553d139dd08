"""Drafts a project file from data files, for `dpops new`."""
