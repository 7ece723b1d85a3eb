"""Models of a player: machines, what they predict, and how they compare."""
