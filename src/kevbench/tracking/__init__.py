"""Logging results to MLflow, and serving its UI."""
