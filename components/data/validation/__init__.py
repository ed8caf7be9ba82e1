"""Finds the samples that cannot be used, and the videos that two sets share."""
