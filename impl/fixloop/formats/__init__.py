"""Number formats and the arithmetic on them."""
