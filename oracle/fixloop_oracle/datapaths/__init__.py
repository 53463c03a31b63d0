"""FIRMWARE-2 to FIRMWARE-6: a module for each order of casts, listed in `table.py`."""
