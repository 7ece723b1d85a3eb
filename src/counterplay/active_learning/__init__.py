"""Active automata learning of a live player."""
