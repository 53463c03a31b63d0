"""A run as hardware holds it, whichever language then describes that hardware."""
