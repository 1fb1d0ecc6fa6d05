"""Estimators in scikit-learn's style that work alone, without the rest of kevbench."""
