"""Anomaly detection in four stages: a baseline, a mixture, views of it, and their calibration."""
