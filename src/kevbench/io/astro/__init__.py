"""Readers of event files, light curves, strain and triggers."""
