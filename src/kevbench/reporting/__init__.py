"""Everything derived from the result store."""
