"""The HTML report of a run, an evaluation or one answer."""
