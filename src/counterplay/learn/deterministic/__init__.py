"""Learners of machines with deterministic transitions."""
