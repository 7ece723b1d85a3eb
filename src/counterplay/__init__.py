"""Learn how the other player in a repeated game behaves, and play the best response."""

import lazy_loader

# Names load on first use, as listed in __init__.pyi: Numba and SciPy are slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
