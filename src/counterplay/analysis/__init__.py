"""Statistical inference about a player from its log: traits, hypothesis tests and intervals."""
