"""Learners that fit a model to a log. `registry.fit` is the entry point."""
