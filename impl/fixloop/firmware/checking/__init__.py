"""`fixloop check`: cases aimed at every corner of a design, run on the user's own device."""
