"""SHAP values of any classifier, by sampling orders in which its features are revealed."""

from collections.abc import Callable

import numpy as np

from kevbench.signal.arrays import Floats


def shap_values(
    predict: Callable[[Floats], Floats], rows: Floats, background: Floats, draws: int, seed: int = 0
) -> Floats:
    """Shape (rows, features, outputs). A hidden feature has the value of a row of `background`.

    Each draw takes an order and its reverse, which makes it exact up to interactions of two features.
    """
    random, (count, width) = np.random.default_rng(seed), rows.shape
    ranks = random.random((count, draws, width)).argsort(axis=2)
    ranks = np.concatenate([ranks, width - 1 - ranks], axis=1)
    hidden = np.tile(background[np.resize(random.permutation(len(background)), draws)], (2, 1))
    is_revealed = ranks[:, :, None, :] < np.arange(width + 1)[:, None]
    mixed = np.where(is_revealed, rows[:, None, None], hidden[:, None])
    gains = np.diff(predict(mixed.reshape(-1, width)).reshape(count, 2 * draws, width + 1, -1), axis=2)
    return np.asarray(np.take_along_axis(gains, ranks[..., None], axis=2).mean(axis=1))
