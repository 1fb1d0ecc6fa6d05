"""Checks that a task's score is not bought with a leak."""
