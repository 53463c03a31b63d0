"""The training step, its drivers and its log."""
