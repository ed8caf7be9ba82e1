"""Loads an agent and has it answer questions, singly or in batches."""
