"""What operators see of the service: JSON logs, and Prometheus metrics across workers."""
