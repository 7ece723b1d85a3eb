"""Benchmarks, with peer libraries for comparison. Run one with `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the `support` package
