"""Reads users' tables and public benchmarks into samples."""
