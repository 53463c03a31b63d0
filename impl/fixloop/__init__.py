"""Bit-exact simulation and verification of fixed-point online learning."""

import lazy_loader

# The public names of __init__.pyi load on first use, so `fixloop --help` does not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
