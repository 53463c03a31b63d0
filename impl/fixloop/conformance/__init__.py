"""Running the conformance suite on a subject, and the invariant report."""
