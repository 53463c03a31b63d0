"""The conformance suite: tests of every clause of the spec, which any implementation can face."""
