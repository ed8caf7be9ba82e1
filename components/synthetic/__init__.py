"""Videos and questions that reelseek makes itself, with their evidence known."""
