"""One sub-package a track: its builders, simulator, features and file formats."""
