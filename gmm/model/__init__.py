"""A mixture, its covariance structures, its statistics and its conditionals."""
