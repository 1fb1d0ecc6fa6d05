"""Plans cells, tunes and runs them, and stores what they return."""
