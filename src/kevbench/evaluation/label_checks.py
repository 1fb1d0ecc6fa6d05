"""Which given labels are probably wrong, judged by out-of-fold probabilities."""

import numpy as np
import pandas as pd

_AMBIGUOUS_RATIO = 0.5


def suspect_labels(predictions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Every sample, the most suspect first.

    `suspicion` is how much likelier the best other class is than the given one, from -1 to 1. The `verdict`
    is `ambiguous` if the two likeliest classes are within a factor of two and one of them is the given one,
    `probably wrong` if another class leads otherwise, and `untested` if the model never saw the given class.
    """
    table = predictions.filter(regex="^p_").rename(columns=lambda name: name.removeprefix("p_"))
    table = table.reindex(columns=table.columns.union(truth["label"].unique()), fill_value=0.0)
    probabilities = table.to_numpy(copy=True)
    rows = np.arange(len(table))
    given = table.columns.get_indexer(truth["label"])
    p_given = probabilities[rows, given].copy()
    probabilities[rows, given] = -np.inf
    p_rival = probabilities.max(axis=1).clip(0)
    if truth["fold"].nunique() > 1:
        is_untested = truth.groupby("label")["fold"].transform("nunique") == 1
    else:
        # With one fixed split the training samples are not in `truth`, so only the model knows their classes.
        is_untested = truth["label"].map(table.max() == 0)
    is_close = np.minimum(p_given, p_rival) >= _AMBIGUOUS_RATIO * np.maximum(p_given, p_rival)
    verdicts = np.select(
        [is_untested, is_close, p_rival > p_given], ["untested", "ambiguous", "probably wrong"], "fine"
    )
    result = truth[["id", "label"]].assign(
        p_label=p_given,
        rival=table.columns[probabilities.argmax(axis=1)],
        p_rival=p_rival,
        suspicion=np.where(is_untested, np.nan, p_rival - p_given),
        verdict=verdicts,
    )
    return result.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)
