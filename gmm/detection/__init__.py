"""Anomaly detection around one mixture."""
