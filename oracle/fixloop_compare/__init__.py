"""Compares any implementation's results with the oracle's, within the bounds of the spec.

`fixloop diff`, `fixloop verify` and the conformance suite share this package. It imports nothing
from `fixloop`, so a fault in the product cannot loosen the check on the product.
"""
