"""Decides with an SMT solver the bins that the search leaves: it finds a case, or a proof."""
