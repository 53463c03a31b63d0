"""The closed-loop ablation: studies, their runs, verdicts and reports."""
