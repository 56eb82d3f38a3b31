"""EM, the search for its start, and the choice of size and structure."""
