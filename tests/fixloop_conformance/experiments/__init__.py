"""The gate and feedback learning."""
