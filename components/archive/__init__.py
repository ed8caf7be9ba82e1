"""Searches many videos at once, through a small vector index for each."""
