"""What generated videos show and ask. The sample sets and the study model both draw on it."""
