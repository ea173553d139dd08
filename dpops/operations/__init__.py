"""What users can do with a project besides running the stages of a cycle."""
