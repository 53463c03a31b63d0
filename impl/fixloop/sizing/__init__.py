"""The word-length search behind `fixloop size`."""
