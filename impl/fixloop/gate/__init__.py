"""The two-channel learning-rate gate, and the transformer it is tried on."""
