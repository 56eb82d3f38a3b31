"""What the service does, whichever transport asks."""
