"""What the stages share: their context, the DVC graph, fingerprints, filters and trainers."""
