"""A detector beside new rows or another version: drift, comparison and update."""
