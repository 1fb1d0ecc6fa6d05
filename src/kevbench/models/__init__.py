"""Saving, loading and applying a fitted model."""
