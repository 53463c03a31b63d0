"""Many runs: workers, stored results and resuming."""
