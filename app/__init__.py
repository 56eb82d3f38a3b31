"""The HTTP service and the `gmm` command."""
