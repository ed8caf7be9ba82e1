"""The settings: their schema, params.yaml, the profiles and the workspace that holds them."""
