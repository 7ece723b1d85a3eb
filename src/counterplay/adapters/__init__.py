"""Adapters between counterplay and other libraries or programs. Each library is an extra."""

DEFAULT_TIMEOUT = 30.0
"""Seconds that a program may take per move. Defined here so that --help need not import Numba."""
