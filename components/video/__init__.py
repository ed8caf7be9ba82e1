"""Decodes videos, caches their frames and embeddings, and searches them and their subtitles."""
