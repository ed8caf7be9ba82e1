"""Builds a study's models in private workspaces."""
