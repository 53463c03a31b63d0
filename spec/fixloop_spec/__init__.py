"""The specification as data: clauses, log fields, JSON Schemas and golden vectors."""
