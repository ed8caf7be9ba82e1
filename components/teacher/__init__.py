"""Writes what a student learns from: search traces and specifications."""
