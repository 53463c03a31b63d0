"""Runs programs: by NumPy or by generated code, with their logs."""
