"""All compiler set-up: decorators, record types and eight-wide lanes."""
