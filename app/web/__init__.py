"""The HTTP transports: REST, the Open Inference Protocol and the pages."""
