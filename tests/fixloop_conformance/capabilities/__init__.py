"""The protocol. A capability is an optional method of a subject, with plain data in and out.

The modules of `builtin` describe the capabilities, and answer with fixloop. Those here answer with
the oracle, in classes called `Oracle`. Both are found by name, and need no registration.
"""
