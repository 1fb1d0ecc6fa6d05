"""Tests that a dishonest runner would fail."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import predictions, run_entries, task_data, write_method

from kevbench.evaluation.splits import assign_folds
from kevbench.reporting.boards import make_boards


def trials_of(store, entry, fold):
    return [trial.model_dump(exclude={"seconds"}) for trial in store.cell(entry.cells[fold]).trials]


def test_a_folds_test_labels_change_none_of_its_trials_or_predictions(toys):
    methods = ["logistic", "xgboost"]
    store, true = run_entries("out", ["objects.toml"], methods, trials=7)
    _, changed = run_entries("out", ["objects.toml"], methods, trials=7, settings={"relabel_fold": 0})
    in_fold = store.samples(true["logistic"].data)["fold"] == 0
    for method in methods:
        before, after = predictions(store, true[method]), predictions(store, changed[method])
        assert changed[method].cells[0] != true[method].cells[0]
        assert trials_of(store, changed[method], 0) == trials_of(store, true[method], 0)
        pd.testing.assert_frame_equal(before[in_fold], after[in_fold], check_exact=True)
        # The other folds train on the changed labels, so the change was real.
        assert trials_of(store, changed[method], 1) != trials_of(store, true[method], 1)


@pytest.mark.parametrize(("split", "objects_are_shared"), [("grouped", False), ("random", True)])
def test_no_fit_is_asked_about_an_object_that_it_saw(toys, split, objects_are_shared):
    log = toys / "spy.log"
    rest = f"defaults = {{ log = '{log}' }}\nsearch = {{ knob = {{ low = 0.0, high = 1.0 }} }}"
    spy = write_method(toys, "spy", "toy_methods:Spy", rest)
    _, entries = run_entries("out", ["objects.toml"], [spy], trials=2, jobs=1, settings={"split": split})
    assert not entries["spy"].failures
    fits = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(fits) == len(entries["spy"].cells) * (2 * 3 + 1)
    assert {bool(set(fit["fitted"]) & set(fit["asked"])) for fit in fits} == {objects_are_shared}
    assert {tuple(fit["columns"]) for fit in fits} == {("signal", "fingerprint")}
    if split == "grouped":
        inner, outer = fits[:6], fits[6]
        assert not any(set(outer["asked"]) & {*fit["fitted"], *fit["asked"]} for fit in inner)


@pytest.mark.parametrize(
    "task",
    ["sources-sim", "states-sim", "variability-sim", "sources-chandra", "states-maxi", "variability-grs1915"],
)
def test_no_group_is_on_both_sides_of_a_built_in_split(task, request):
    if not task.endswith("-sim"):
        request.getfixturevalue("mirror")
    data = task_data(task)
    groups = data.samples["group"]
    assert sorted(np.concatenate([fold.test_rows for fold in data.folds])) == list(range(len(groups)))
    for fold in data.folds:
        assert not set(groups[fold.train_rows]) & set(groups[fold.test_rows])
        assert set(fold.test_samples) <= {"group", "episode", "cluster_count"}
        inner = assign_folds(fold.train_samples, data.task.kind, data.task.inner_folds, grouped=True)
        assert pd.Series(inner).groupby(groups[fold.train_rows].to_numpy()).nunique().max() == 1


def test_shuffled_labels_score_no_better_than_chance_unless_the_split_leaks(toys):
    def mean_score(out, **more):
        store, _ = run_entries(out, ["objects.toml"], ["knn"], trials=3, **more)
        results = [r for board in make_boards(store, store.entries()) for r in board.results]
        scores = [r.scorer.overall["balanced_accuracy"] for r in results if r.entry.method == "knn"]
        return len(scores), np.mean(scores)

    count, grouped = mean_score("grouped", sweep={"shuffle": range(1, 21)})
    assert count == 20
    assert grouped <= 1 / 3 + 0.05
    assert mean_score("random", sweep={"shuffle": (1, 2)}, settings={"split": "random"})[1] > 1 / 3 + 0.05


def test_one_job_and_two_give_the_same_predictions(toys):
    methods = ["random-forest", "xgboost", write_method(toys, "dice", "toy_methods:Dice")]
    one, two = (run_entries(f"out{jobs}", ["objects.toml"], methods, trials=2, jobs=jobs) for jobs in (1, 2))
    for method in one[1]:
        tables = [predictions(store, entries[method]) for store, entries in (one, two)]
        pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize(
    "clue", [lambda windows: windows.starts, lambda windows: np.linspace(0, 1, len(windows))]
)
def test_neither_a_windows_place_nor_its_order_gives_its_class_away(clue):
    # These observations are in order of time, and each class has its epoch.
    data, right = task_data("variability-sim", observations=60), []
    for fold in data.folds:
        train, test = fold.parts(data.inputs)
        nearest = np.abs(clue(test.inputs)[:, None] - clue(train.inputs)).argmin(axis=1)
        right += list(
            train.samples["label"].to_numpy()[nearest] == data.samples["label"].to_numpy()[fold.test_rows]
        )
        np.testing.assert_array_equal(test.inputs, data.inputs[fold.test_rows])
        assert train.inputs.series.size + test.inputs.series.size <= data.inputs.series.size
    assert np.mean(right) < 0.3


def test_very_many_groups_stay_whole_in_folds_with_equal_shares_of_each_class():
    groups = np.random.default_rng(0).integers(80_000, size=160_000)
    samples = pd.DataFrame({"group": groups, "label": groups % 10 == 0})
    by_fold = samples.groupby(assign_folds(samples, "classify", 5, grouped=True))
    assert by_fold["group"].nunique().sum() == samples["group"].nunique()
    assert list(by_fold["label"].mean()) == pytest.approx([0.1] * 5, abs=0.01)


def test_episodes_of_one_size_get_the_same_folds_everywhere():
    samples = pd.DataFrame({"group": np.repeat(range(40), 3), "label": "noise"})
    folds = assign_folds(samples, "cluster", 5, grouped=True)
    assert list(folds[::3]) == [4, 3, 2, 1, 0] * 8
