"""The protocol. A capability is an optional method of a subject, with plain data in and out.

Each module here holds some capabilities twice: class `Builtin` answers with fixloop, and class
`Oracle` with the oracle. They are found by name, so a new module needs no registration.
"""
