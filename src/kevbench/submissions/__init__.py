"""Entries for the public leaderboard: packing, checking and ranking them."""
