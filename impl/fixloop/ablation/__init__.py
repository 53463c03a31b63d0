"""Ablation studies: train under drift, judge each run and compare controllers."""
