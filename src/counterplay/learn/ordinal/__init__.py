"""Learners of parametric models for ordered actions and ordered inputs."""
