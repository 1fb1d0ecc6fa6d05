"""Array work that needs only the numerical libraries."""
