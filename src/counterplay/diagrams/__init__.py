"""Graphviz rendering of state graphs."""
