"""The rollout loop, and the tools, dialects, checks and prompts that it works with."""
