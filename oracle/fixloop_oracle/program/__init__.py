"""PROGRAM-1 to PROGRAM-14: an exact evaluator of programs, which `evaluation.take_step` runs.

A primitive is one function. Its positional parameters are the node's operands, and its keyword
parameters are the node's options.
"""
