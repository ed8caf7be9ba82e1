"""`reelseek doctor`: checks a machine offline, with small random models."""
