"""A user's own table, or list of light curves or event files, as a task."""
