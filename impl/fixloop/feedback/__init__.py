"""Stagewise causal feedback: fit a frozen ResNet's feedback path from loss queries alone."""
