"""Scores of saved replies and episodes, computed without a model or a video."""
