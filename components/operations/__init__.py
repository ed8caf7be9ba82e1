"""What happens to a model once it is registered: lineage, promotion and re-evaluation."""
