"""Reading and writing tables, and interpreting their columns."""
