"""Games, logs, players and matches: the types that every other layer shares."""
