"""`reelseek upgrade`: the only code that knows a workspace of an earlier format."""
