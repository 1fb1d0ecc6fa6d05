"""How often the audit catches each kind of planted leak, and how often it stops an honest table."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

# The tests run a quick version on the same tables.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from audit_tables import FAINT, PLANTED_COLUMNS, PLANTED_REPEATS, audited, honest_table, is_caught

# The rules were designed on seeds below 1,000.
FIRST_SEED = 10_000
HONEST_TABLES = 500
TABLES_PER_LEAK = 20


def report(name, outcomes):
    count = sum(outcomes)
    low, high = binomtest(count, len(outcomes)).proportion_ci(method="wilson")
    print(
        f"\n| {name} | {count} of {len(outcomes)} | {count / len(outcomes):.1%} ({low:.1%} to {high:.1%}) |"
    )


def test_few_honest_tables_are_stopped(tmp_path):
    stopped = defaultdict(list)
    regrouped = []
    for seed in range(FIRST_SEED, FIRST_SEED + HONEST_TABLES):
        table, group, traits = honest_table(np.random.default_rng(seed))
        data, leaks = audited(table, group, tmp_path)
        for trait in ("all", *traits):
            stopped[trait].append(bool(leaks))
        regrouped.append(any("were put in one group" in note for note in data.notes))
    for trait, outcomes in stopped.items():
        report(trait, outcomes)
    report("with some groups joined", regrouped)
    assert np.mean(stopped["all"]) <= 0.05


@pytest.mark.parametrize(("number", "kind"), list(enumerate(PLANTED_COLUMNS | PLANTED_REPEATS)))
def test_planted_leaks_are_caught(number, kind, tmp_path):
    seeds = [(FIRST_SEED + seed, number + 1) for seed in range(TABLES_PER_LEAK)]
    caught = [bool(is_caught(kind, np.random.default_rng(seed), tmp_path)) for seed in seeds]
    report(kind, caught)
    assert np.mean(caught) >= (0.25 if kind in FAINT else 0.85)
