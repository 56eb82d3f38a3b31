"""The service's state: model files, the catalogue that publishes them, and the loaded models."""
