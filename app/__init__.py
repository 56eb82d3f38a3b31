"""The HTTP service, its client and the `gmm` command."""
