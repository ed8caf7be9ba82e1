"""How an episode is scored: the answer matcher, the judge and the reward terms."""
