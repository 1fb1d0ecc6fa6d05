"""The benchmark protocol: a task's data and folds, building an estimator, tuning and fitting."""
