"""Timed text that a model derives from a video: a transcript of its speech, and captions."""
