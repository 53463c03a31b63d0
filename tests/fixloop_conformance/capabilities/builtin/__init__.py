"""The adapters of the built-in subject: the only part of the suite that imports fixloop.

Each module has a class `Builtin`, and a `GROUP` that names the group of clauses which it serves.
"""
