"""One method on one outer fold: tune, refit, predict. This runs in a worker process."""

import pickle
import random
import sys
import traceback
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from kevbench.dataset import Inputs
from kevbench.runner.explaining import explain
from kevbench.runner.hardware import describe_hardware
from kevbench.runner.jobs import Cell, Finished
from kevbench.runner.learners import learns_from
from kevbench.runner.meter import Meter
from kevbench.runner.provenance import loaded_code, watch_files
from kevbench.runner.recipe import Recipe
from kevbench.runner.records import CellRecord, Failure, describe_error
from kevbench.runner.task_data import Part
from kevbench.runner.tuning import tune

_WARM_UP_SAMPLES = 256


def run_cell(cell: Cell) -> Finished | Failure:
    try:
        return _run(cell)
    except (Exception, SystemExit) as error:
        return Failure(fold=cell.fold.number, reason=describe_error(error), traceback=traceback.format_exc())


def _run(cell: Cell) -> Finished:
    if cell.method.folder:
        watch_files(cell.method.folder)
    recipe = Recipe(cell.method, cell.task.track, cell.seed, cell.device)
    recipe.check()
    train, test = cell.fold.parts(_load_inputs(cell.inputs_file))
    if cell.device == "cuda":
        _warm_up(recipe, train)
    _seed_global_generators(cell.seed)
    meter = Meter(cell.device)
    with meter.memory():
        with meter.timing("tune_s"):
            parameters, trials = tune(cell.task, recipe, train, cell.grouped, cell.trials)
        learner = recipe.learner(parameters)
        with warnings.catch_warnings(record=True, action="always") as caught:
            with meter.timing("fit_s"):
                learner.fit(learns_from(learner, train, test))
            with meter.timing("predict_s"):
                predictions = learner.predict(test)
    device = "cuda" if learner.device.startswith("cuda") else "cpu"
    record = CellRecord(
        parameters=parameters,
        trials=trials,
        costs=meter.report(device),
        curves=_curves(learner.estimator),
        explanation=explain(learner, train, test) if cell.task.explain else None,
        device=device,
        hardware=describe_hardware(device),
        warnings=sorted({f"{warning.category.__name__}: {warning.message}" for warning in caught or ()}),
    )
    in_order = predictions.iloc[np.argsort(cell.fold.test_rows)]
    return Finished(in_order, record, loaded_code(ignored=cell.inputs_file.parent))


@lru_cache(maxsize=2)
def _load_inputs(path: Path) -> Inputs:
    return pickle.loads(path.read_bytes())


def _curves(estimator: object) -> dict[str, list[float]]:
    history = getattr(estimator, "history_", None)
    return (
        {str(name): list(map(float, values)) for name, values in history.items()}
        if isinstance(history, dict)
        else {}
    )


def _warm_up(recipe: Recipe, train: Part) -> None:
    """A small untimed fit, which starts the GPU and compiles its kernels."""
    few = train.subset(np.random.default_rng(0).permutation(len(train.samples))[:_WARM_UP_SAMPLES])
    # A method may refuse so few samples. Any real fault shows again in the fit that counts.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        learner = recipe.learner(recipe.defaults)
        learner.fit(learns_from(learner, few, few.unlabelled()))
        learner.predict(few.unlabelled())


def _seed_global_generators(seed: int) -> None:
    """So that a method with no `random_state` does not depend on which cells its worker ran before."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
