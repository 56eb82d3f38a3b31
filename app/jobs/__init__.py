"""Training as durable jobs: a queue in the catalogue, and trainer processes that work it off."""
