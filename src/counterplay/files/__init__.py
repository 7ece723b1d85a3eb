"""Logs and models on disk."""
