"""Labelled questions: reading, checking, splitting and counting them."""
