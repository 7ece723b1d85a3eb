"""Learners of input-output hidden Markov models."""
