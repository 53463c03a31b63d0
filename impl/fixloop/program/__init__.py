"""A step as plain data: its primitives, how it is traced, and its readable evaluator."""
