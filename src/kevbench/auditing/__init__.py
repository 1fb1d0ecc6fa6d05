"""Checks that a task's score is not inflated by a leak."""
