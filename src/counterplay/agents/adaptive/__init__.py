"""The adaptive agent: Bayesian model averaging over a prior on opponent types and online models."""
