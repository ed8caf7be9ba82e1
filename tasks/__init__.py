"""What the flows and commands do with DVC, Prefect and child processes."""
