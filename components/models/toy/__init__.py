"""Small models that are built or pretrained here, for the `tiny` and `study` profiles."""
