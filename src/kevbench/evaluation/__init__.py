"""Splits, metrics, intervals and ties."""
