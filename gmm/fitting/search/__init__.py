"""Finding a good start for EM, for a given number of components."""
