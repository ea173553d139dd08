"""Evidence on whether a model keeps its guarantee."""
