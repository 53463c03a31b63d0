"""The specification again, as slow and plain Python. Modules are named as the clause files.

Tensors are nested lists of exact `Fraction`s. Each idea is one small function, and modules call
each other as `module.function`, so replacing one function changes that idea everywhere.
"""
