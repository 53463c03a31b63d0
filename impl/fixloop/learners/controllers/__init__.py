"""Controllers: what scales an update, and the rails that follow it."""
