"""Splits, scores, and the statistics of the verdicts.

`intervals.Uncertainty` holds one method's scorers on one task, one for each seed. It is what `comparisons`,
`best_set`, `chance` and `standing` take. docs/protocol.md gives the methods and their measured error rates.
"""
