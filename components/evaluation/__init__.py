"""Runs a model over a set of questions, and keeps and compares the results."""
