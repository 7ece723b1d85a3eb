"""Tournaments: scheduling, parallel execution, checkpointing and ranking of many matches."""
