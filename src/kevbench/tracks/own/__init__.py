"""Tasks made from a user's own table, or list of light curves or event files."""
