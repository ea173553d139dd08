"""The kinds of result that a cycle can release, and how each is measured."""
