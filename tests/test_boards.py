"""What a board ranks, and what it and `compare` say, through real runs."""

import html
import io
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import predictions, run_entries, write_method
from made_boards import made_board, made_task
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

import kevbench
from kevbench import InputError
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.intervals import Estimate
from kevbench.execution.plan import make_plan
from kevbench.execution.run import execute_plan
from kevbench.execution.workers import Limits, local_executor
from kevbench.reporting.across_tasks import standings_of
from kevbench.reporting.boards import Board, Result, Row
from kevbench.reporting.sections import with_interval
from kevbench.reporting.verdicts import board_verdict
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import split_methods
from kevbench.specs.task import Variant
from kevbench.store.records import Entry, TaskFacts

ERROR_SCORER = """
import numpy as np
import kevbench

class Distance(kevbench.Scorer):
    def weighted(self, weights):
        errors = (self.predictions["label"].astype(int) - self.truth["label"].astype(int)).abs()
        return {"distance": weights @ np.bincount(self.group_codes, errors) / (weights @ self.group_sizes)}
"""

CONSTANT = """
class Constant:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return [ANSWER] * len(X)
"""

SAVER = """
import os, time
from pathlib import Path
import psutil
from sklearn.naive_bayes import GaussianNB

class Saver(GaussianNB):
    def fit(self, X, y):
        time.sleep(max(0, psutil.Process().create_time() + 1.1 - time.time()))
        Path("best.txt").write_text(os.urandom(8).hex())
        self.history_ = {"loss": [2, 1], "best_epoch": len(Path("best.txt").read_text())}
        return super().fit(X, y)
"""


def edited_task(folder, name, *changes):
    text = (folder / "objects.toml").read_text()
    for old, new in changes:
        text = text.replace(old, new)
    (folder / f"{name}.toml").write_text(text)
    return f"{name}.toml"


def values(results, metric, task="objects"):
    scores = kevbench.leaderboard(results).scores
    return scores.query("metric == @metric and task == @task").set_index("method")["value"].to_dict()


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    """Three seeds on two tasks, and one method on only one of them."""
    folder = shutil.copytree(ROOT / "tests/toys", tmp_path_factory.mktemp("seeded") / "toys")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("sys.path", list(sys.path))
        tasks = ["objects.toml", edited_task(folder, "twin")]
        methods = ["judge.toml", "logistic", write_method(folder, "dice", "toy_methods:Dice")]
        store, _ = run_entries("out", tasks, methods, seeds=3)
        run_entries("out", ["objects.toml"], ["knn"], seeds=3)
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)
    return store


def test_seeds_are_averaged_and_deterministic_methods_run_once(seeded):
    assert values(seeded.results, "seeds") == {"judge": 3, "dice": 3, "logistic": 1, "knn": 1, "majority": 1}
    by_seed = [
        balanced_accuracy_score(seeded.samples(entry.data)["label"], predictions(seeded, entry)["label"])
        for entry in seeded.entries()
        if (entry.task, entry.method) == ("objects", "dice")
    ]
    assert len(set(by_seed)) == 3
    assert values(seeded.results, "balanced_accuracy")["dice"] == pytest.approx(np.mean(by_seed))
    assert values(seeded.results, "seed_spread")["dice"] == pytest.approx(np.std(by_seed, ddof=1))
    assert f"3 (sd {np.std(by_seed, ddof=1):.3f})" in kevbench.leaderboard(seeded.results).markdown()


def test_one_verdict_stands_above_the_board_in_every_format(seeded, cli, tmp_path):
    board = kevbench.leaderboard(seeded.results)
    verdict = board_verdict(board.boards[0])
    lead = kevbench.compare("judge", "logistic", seeded.results).iloc[0]
    assert verdict == (
        f"judge leads by {lead['difference']:.3f} ({lead['low']:.3f} to {lead['high']:.3f}) "
        "in balanced_accuracy over logistic, and beats chance."
    )
    assert verdict in board.markdown()
    assert verdict in board.latex().replace("\\_", "_")
    assert verdict in " ".join(cli("leaderboard", seeded.results).stdout.split())
    assert verdict in html.unescape(kevbench.report(seeded.results, tmp_path / "report.html").read_text())
    assert {name for name, value in values(seeded.results, "in_best_set").items() if value} == {"judge"}
    passed = values(seeded.results, "beats_chance")
    assert (passed["judge"], passed["logistic"], passed["dice"], passed["majority"]) == (1, 1, 0, 0)


def test_compare_gives_a_less_b_on_each_task_and_across_them(seeded, cli):
    printed = cli("compare", "dice", "judge", seeded.results, "--metric", "f1", "--format", "csv").stdout
    table = pd.read_csv(io.StringIO(printed))
    assert list(table) == ["task", "settings", "metric", "a", "b", "difference", "low", "high", "p"]
    assert list(table["task"]) == ["objects", "twin", "(all simulated)"]
    f1 = values(seeded.results, "f1")
    assert list(table["difference"]) == pytest.approx([f1["dice"] - f1["judge"]] * 3)
    assert ((table["high"] < 0) & (table["p"] < 0.05)).all()
    losses = kevbench.compare("judge", "majority", seeded.results, metric="log_loss")
    assert (losses["difference"] < 0).all()
    assert losses["verdict"].str.startswith("judge beats majority").all()
    assert list(kevbench.compare("knn", "judge", seeded.results)["task"]) == ["objects"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": "juge"}, "Did you mean 'judge'"),
        ({"a": "dice"}, "two different methods"),
        ({"tasks": "object"}, "Did you mean 'objects'"),
        ({"metric": "f2"}, "no metric 'f2'"),
        ({"a": "knn", "tasks": "twin"}, "No method 'knn'"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(arguments, message, seeded):
    with pytest.raises(InputError, match=message):
        kevbench.compare(**{"a": "judge", "b": "dice", "results": seeded.results} | arguments)


def test_a_standing_ranks_only_the_methods_that_have_every_task(seeded):
    (standing,) = [
        s for s in kevbench.leaderboard(seeded.results).sections() if s.title.startswith("Standing")
    ]
    assert standing.title == "Standing across the toy track (simulated)"
    assert [line[0] for line in standing.tables[0].rows][:2] == ["judge *", "logistic"]
    assert len(standing.tables[0].rows) == 4
    assert standing.notes[-1] == "Not ranked, since they lack a task: knn."


def test_a_standing_does_not_mix_two_versions_of_a_method(toys):
    for task, neighbours in (("objects.toml", 1), (edited_task(toys, "twin"), 9)):
        rest = f'name = "mine"\ndefaults.n_neighbors = {neighbours}'
        method = write_method(toys, f"version{neighbours}", "sklearn.neighbors.KNeighborsClassifier", rest)
        run_entries("out", [task], [method, "logistic"])
    assert not list(standings_of(kevbench.leaderboard("out").boards)), "logistic would lead unopposed"
    run_entries("out", ["objects.toml", task], ["knn"])
    board = kevbench.leaderboard("out")
    assert next(standings_of(board.boards)).short_verdict.endswith("(only 3 of 4 methods are ranked)")
    standing = board.sections()[-1]
    assert {line[0].removesuffix(" *") for line in standing.tables[0].rows} == {"knn", "logistic", "majority"}
    assert standing.notes[-1] == "Not ranked, since their specs differ between the tasks: mine."


def test_the_forms_of_a_built_in_method_stand_as_one():
    forms = [form.recorded_keys() for form in find(MethodSpec, "auto").forms()]

    def mixed(*specs):
        scores = {"auto": 0.9, "knn": 0.8, "logistic": 0.7}
        boards = [made_board(made_task(f"task{n}"), scores, specs={"auto": s}) for n, s in enumerate(specs)]
        return next(standings_of(boards)).mixed

    assert len({form["estimator"] for form in forms}) == 3
    assert mixed(*forms) == []
    assert mixed(forms[0], forms[1] | {"preprocess": "quantile"}) == ["auto"]


def test_on_random_labels_nothing_beats_chance_and_nothing_is_starred(toys):
    task = edited_task(toys, "noise", ("balanced_accuracy", "f1"))
    run_entries("out", [task], ["logistic", "knn"], settings={"shuffle": 3})
    page = kevbench.leaderboard("out").markdown()
    assert "Nothing beats chance." in page
    assert "*" not in page


def test_parts_with_different_seeds_all_run_and_a_failed_seed_unranks_the_method(toys):
    (toys / "picky.py").write_text(
        "from toy_methods import Dice\n"
        "def picky(random_state):\n    assert random_state != 2, 'not this one'\n    return Dice()"
    )
    write_method(toys, "picky", "picky:picky")
    text = 'tasks = ["objects.toml"]\nmethods = ["picky.toml"]\n[[parts]]\nseed = 0\n[[parts]]\nseed = 1'
    (toys / "both.toml").write_text(text)
    assert kevbench.run("both.toml", out="out").scores.query("metric == 'seeds'")["value"].max() == 2
    run_entries("out", ["objects.toml"], ["picky.toml"], seed=2)
    assert values("out", "failed_cells") == {"picky": 3}
    assert set(values("out", "accuracy")) == {"majority"}


def test_an_entry_from_before_an_edit_of_the_features_or_of_a_helper_is_not_ranked(toys):
    (toys / "shape.py").write_text("def features(inputs, settings):\n    return inputs")
    task = edited_task(toys, "objects", ("track =", 'features = "shape:features"\ntrack ='))
    run_entries("out", [task], ["logistic", "judge.toml"])
    assert set(values("out", "accuracy")) == {"logistic", "judge", "majority"}

    with (toys / "toy_methods.py").open("a") as module:
        module.write("\nEDITED = True\n")
    assert set(values("out", "accuracy")) == {"logistic", "majority"}
    assert "ran before toy_methods.py was edited" in kevbench.leaderboard("out").markdown()

    (toys / "shape.py").write_text("def features(inputs, settings):\n    return inputs[['fingerprint']]")
    run_entries("out", [task], ["knn"])
    assert set(values("out", "accuracy")) == {"knn", "majority"}
    assert re.search(r"logistic \| outdated", kevbench.leaderboard("out").markdown())


def test_force_sees_what_no_digest_can_and_its_result_is_kept(toys, monkeypatch):
    (toys / "moody.py").write_text(
        "import os\nfrom sklearn.dummy import DummyClassifier\n"
        "def moody():\n    return DummyClassifier(strategy='constant', constant=int(os.environ['ANSWER']))"
    )
    method = write_method(toys, "moody", "moody:moody")

    def answer(given, force=False):
        monkeypatch.setenv("ANSWER", given)
        store, entries = run_entries("out", ["objects.toml"], [method], force=force)
        return predictions(store, entries["moody"])["label"][0]

    assert [answer("0"), answer("2"), answer("2", force=True), answer("0")] == ["1", "1", "2", "2"]


def test_different_estimators_of_one_class_keep_rows_of_their_own(toys):
    def pipelines():
        return [make_pipeline(step, GaussianNB()) for step in (StandardScaler(), Normalizer())]

    assert [spec.name for spec in split_methods(pipelines())[1]] == ["Pipeline", "Pipeline-2"]
    for pipeline in (*pipelines(), pipelines()[0]):
        kevbench.run(tasks="objects.toml", methods=pipeline, out="out")
    losses = values("out", "log_loss")
    assert set(losses) == {"Pipeline", "Pipeline-2", "majority"}
    assert losses["Pipeline"] != losses["Pipeline-2"]


def test_estimators_that_differ_only_in_a_lambda_or_a_long_array_get_names_of_their_own():
    def scaled(factor):
        return make_pipeline(FunctionTransformer(lambda X: X * factor), GaussianNB())

    def with_prior(place):
        return GaussianNB(priors=np.eye(1, 2000, place)[0])

    shifted = make_pipeline(FunctionTransformer(lambda X: X + 1), GaussianNB())
    taken = {}
    names = []
    for estimator in (scaled(1), scaled(2), shifted, scaled(1), *map(with_prior, (500, 501, 500))):
        (spec,) = split_methods(estimator, taken)[1]
        taken[spec.name] = spec.description
        names.append(spec.name.partition("-")[2])
    assert names == ["", "2", "3", "", "", "2", ""]


def test_seeds_from_before_a_class_was_edited_in_a_notebook_are_not_averaged_with_later_ones(toys):
    for seed, answer in enumerate((0, 1)):
        notebook = {"__name__": "__main__"}
        exec(CONSTANT.replace("ANSWER", str(answer)), notebook)
        part = ExperimentSpec(name="test", tasks=["objects.toml"], seed=seed)
        plan = make_plan([part], split_methods(notebook["Constant"]())[1])
        execute_plan(plan, toys / "out", local_executor(1, 1, "cpu", Limits()))
    (board,) = kevbench.leaderboard("out").boards
    assert [(entry.method, entry.seed) for entry, _ in board.outdated] == [("Constant", 0)]


def test_a_methods_own_checkpoint_outdates_nothing_but_an_edit_of_its_toml_does(toys):
    (toys / "saver.py").write_text(SAVER)
    method = write_method(toys, "saver", "saver:Saver", "defaults = { var_smoothing = 0.1 }")
    store, entries = run_entries("out", ["objects.toml"], [method], jobs=1)
    assert store.cell(entries["saver"].cells[0]).curves == {"loss": [2, 1]}
    write_method(toys, "saver", "saver:Saver", 'description = "New"\ndefaults = { var_smoothing = 0.1 }')
    assert "saver" in values("out", "accuracy")
    write_method(toys, "saver", "saver:Saver", "defaults = { var_smoothing = 0.2 }")
    assert "saver" not in values("out", "accuracy")
    assert "ran before saver.toml was edited" in kevbench.leaderboard("out").markdown()


def test_the_verdict_asks_for_more_seeds_if_two_that_differ_hide_every_lead():
    random = np.random.default_rng(0)
    truth = pd.DataFrame({"group": range(600), "fold": 0, "label": ["a", "b"] * 300})
    scorer = "kevbench.evaluation.classification:PooledClassification"
    task = TaskFacts(
        name="t", track="t", kind="classify", simulated=True, scorer=scorer, primary_metric="f1", folder=None
    )

    def row(name, *accuracies):
        entry = Entry(task="t", settings={}, method=name, spec=None, trials=0, seed=0)
        wrong = truth["label"].map({"a": "b", "b": "a"})
        guesses = [truth["label"].where(random.random(600) < each, wrong) for each in accuracies]
        scorers = [PooledClassification(each.to_frame(), truth) for each in guesses]
        return Row(name, [Result(entry, task, [], each) for each in scorers])

    def verdict(*accuracies):
        return board_verdict(Board(Variant("t"), task, [row("net", *accuracies), row("line", 0.6)]))

    assert verdict(0.95, 0.75).endswith("the few seeds of net differ too much, so run more.")
    assert verdict(0.95, 0.75, 0.85, 0.84, 0.86).startswith("net leads by")


def test_a_scorer_that_refuses_a_resample_fails_its_entries_and_no_command(toys):
    refusal = "        assert weights.all(), 'a group is missing'\n        errors ="
    (toys / "errors.py").write_text(ERROR_SCORER.replace("        errors =", refusal))
    scorer = ("kevbench.evaluation.classification:PooledClassification", "errors:Distance")
    run_entries(
        "out", [edited_task(toys, "objects", scorer, ("balanced_accuracy", "distance"))], ["majority"]
    )
    assert "cannot be scored: AssertionError: a group is missing" in kevbench.leaderboard("out").markdown()


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(0.9, 0.85, 0.94), "0.900 (0.850-0.940)"),
        (Estimate(0.00002, 0.00001, 0.00004), "0.00002 (0.00001-0.00004)"),
        (Estimate(-0.2, -0.3, -0.1), "-0.200 (-0.300 to -0.100)"),
    ],
)
def test_an_interval_is_shown_with_its_width_and_its_signs(estimate, text):
    assert with_interval(estimate) == text


def test_an_entry_that_cannot_be_scored_fails_alone(toys):
    task = edited_task(toys, "objects", ("balanced_accuracy", "log_loss"))
    svc = write_method(toys, "svc", "sklearn.svm.LinearSVC")
    (failed,) = kevbench.run(tasks=task, methods=[svc, "logistic"], trials=0, out="out").failed
    assert "no metric 'log_loss'" in failed.failures[0].reason
    assert set(values("out", "log_loss")) == {"logistic", "majority"}


def test_a_users_error_is_tuned_and_ranked_as_lower_is_better(toys):
    (toys / "errors.py").write_text(ERROR_SCORER)
    scorer = ("kevbench.evaluation.classification:PooledClassification", "errors:Distance")
    task = edited_task(toys, "objects", scorer, ("balanced_accuracy", "distance"))
    store, entries = run_entries("out", [task], ["judge.toml", "knn"], trials=4)
    best = kevbench.leaderboard("out").scores.iloc[0]
    assert (best["method"], best["value"]) == ("judge", min(values("out", "distance").values()))
    cell = store.cell(entries["knn"].cells[0])
    complete = [trial for trial in cell.trials if trial.state == "complete"]
    assert cell.parameters == min(complete, key=lambda trial: trial.score).parameters
