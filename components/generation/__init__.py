"""Questions written by a model from videos alone, and the checks that each must pass."""
