"""Descriptive statistics of a log, with clustered errors."""
