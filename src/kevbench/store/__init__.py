"""The result store: its records, their provenance and migrations."""
