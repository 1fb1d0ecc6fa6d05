"""The error rates of the verdicts that docs/protocol.md quotes. Nothing here is timed."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kevbench.evaluation.best_set import best_set
from kevbench.evaluation.intervals import Uncertainty
from kevbench.submissions.checking import rescored
from kevbench.submissions.format import read_submission

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from simulated_boards import METRICS, SHAPES, beats_chance, coverage, membership, null_p_values  # noqa: E402


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("groups", [10, 30, 200])
@pytest.mark.parametrize(("methods", "trials"), [(2, 300), (5, 300), (20, 80)])
def test_the_best_set_holds_the_best(methods, trials, groups, shape):
    """Equal methods are the hardest case, and each of them counts as the truly best."""
    held = membership(trials, groups, [0.8] * methods, shape).mean()
    print(f"\nbest set, {methods} methods, {groups} groups, {shape}: {held:.3f}")
    assert held >= 0.94


@pytest.mark.parametrize(
    ("groups", "shape", "seeds", "metric"),
    [(5, "mixed", 1, "accuracy"), (30, "objects", 1, "f1"), (30, "mixed", 2, "accuracy")],
)
def test_the_best_set_with_few_groups_or_seeds(groups, shape, seeds, metric):
    held = membership(150, groups, [0.8] * 8, shape, seeds, 0.08 * (seeds > 1), metric).mean()
    print(f"\nbest set, 8 methods, {groups} groups, {shape}, {seeds} seeds, {metric}: {held:.3f}")
    assert held >= 0.94


@pytest.mark.parametrize("shape", ["rows", "objects"])
def test_clearly_worse_entries_cost_little_power(shape):
    powers = [1 - membership(200, 200, [0.9, 0.8, *more], shape)[1] for more in ([], [0.5] * 9, [0.7] * 9)]
    print(f"\npower alone, with nine at 0.5 and with nine at 0.7, {shape}: {np.round(powers, 3)}")
    assert powers[0] - min(powers[1:]) <= 0.10


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("groups", "shape"), [(10, "objects"), (30, "objects"), (30, "mixed"), (200, "rows")]
)
def test_random_labels_rarely_beat_chance(groups, shape):
    rates = beats_chance(200, groups, shape)
    print(f"\nbeats chance, {groups} groups, {shape}:\n{rates.round(3)}")
    assert rates.max(axis=None) <= 0.06


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("groups", [5, 10, 30])
def test_intervals_cover(groups, shape):
    trials = 1000 if groups == 30 else 250
    table = pd.DataFrame(
        {true: coverage(trials, groups, true, shape) for true in (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)}
    )
    print(f"\ncoverage, {groups} groups, {shape}:\n{table.round(3)}")
    assert table.loc[list(METRICS)].min(axis=None) >= (0.92 if groups == 30 else 0.88)


@pytest.mark.parametrize("seeds", [2, 3])
@pytest.mark.parametrize("spread", [0, 0.05, 0.1, 0.2])
def test_intervals_cover_with_noisy_seeds(seeds, spread):
    covered = coverage(1000, 30, 0.6, "mixed", seeds, spread)
    print(f"\ncoverage, {seeds} seeds, spread {spread}: {covered.round(3).to_dict()}")
    assert covered[list(METRICS)].min() >= 0.92


@pytest.mark.parametrize(
    "case",
    [
        {"groups": 5, "shape": "mixed"},
        {"groups": 10, "shape": "objects"},
        {"groups": 30, "shape": "mixed"},
        {"groups": 30, "shape": "objects", "metric": "f1"},
        {"groups": 200, "shape": "rows"},
        {"groups": 30, "shape": "mixed", "copies": True},
        {"groups": 30, "shape": "mixed", "copies": True, "seeds": 2},
        {"groups": 30, "shape": "mixed", "copies": True, "seeds": 2, "seed_spread": 0.08},
        {"groups": 30, "shape": "mixed", "copies": True, "seeds": 3, "seed_spread": 0.08},
        {"groups": 30, "shape": "mixed", "copies": True, "seeds": 5, "seed_spread": 0.08},
    ],
    ids=str,
)
def test_p_values_are_uniform_under_the_null(case):
    p_values = null_p_values(1000, **case)
    below = [float(np.mean(p_values < level).round(3)) for level in (0.05, 0.2, 0.5)]
    distance = stats.kstest(p_values, "uniform").statistic
    print(f"\np below 0.05, 0.2 and 0.5, {case}: {below}, largest gap {distance:.3f}")
    assert below[0] <= 0.06
    # Seeds that only scatter within groups meet the floor on the interval, so their p-values are too large.
    if "seeds" not in case or "seed_spread" in case:
        assert distance <= 0.1


def test_the_control_is_out_of_the_best_set_on_real_bursts():
    methods = {
        (folder.name, entry.method): Uncertainty(rescored(folder, entry).scorer)
        for folder in (ROOT / "submissions/standard", ROOT / "submissions/papers")
        for entry in read_submission(folder).entries
        if entry.task == "bursts-ligo"
    }
    best = best_set(methods, "efficiency")
    print(f"\nbursts-ligo, {len(methods)} entries: {best.members}, lead {best.lead.lead}")
    assert ("standard", "loudest-tile") in best.ranking
    assert ("standard", "loudest-tile") not in best.members
