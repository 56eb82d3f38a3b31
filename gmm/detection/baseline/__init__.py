"""Stage 1: a change of variables that takes out skew, and what a row's context explains."""
