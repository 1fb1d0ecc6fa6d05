"""One method on one outer fold: tune, refit, predict. This runs in a worker process."""

import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kevbench.dataset import Inputs
from kevbench.execution.jobs import Cell
from kevbench.execution.resources import Meter, describe_hardware
from kevbench.protocol.explanation import explain
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Fold, Part
from kevbench.protocol.learners import learns_from
from kevbench.store.provenance import loaded_code, watch_files
from kevbench.store.records import CellOutput, CellRecord, Failure, Trial, TrialsSoFar, describe_error

_SAVE_INTERVAL_S = 0.25
_WARM_UP_SAMPLES = 256
_last_recipe: list[EstimatorFactory] = []


def run_cell(
    cell: Cell, inputs: Inputs, fold: Fold, send: Callable[[TrialsSoFar], None]
) -> CellOutput | Failure:
    try:
        return _run(cell, inputs, fold, send)
    except BaseException as error:
        return Failure(fold=cell.fold, reason=describe_error(error), traceback=traceback.format_exc())


def _run(cell: Cell, inputs: Inputs, fold: Fold, send: Callable[[TrialsSoFar], None]) -> CellOutput:
    if cell.method.folder:
        watch_files(cell.method.folder)
    recipe = _checked(EstimatorFactory(cell.method, cell.task.track, cell.seed, cell.lane.device))
    train, test = fold.parts(inputs)
    if recipe.device == "cuda":
        _warm_up(recipe, train)
    meter, parameters = Meter(recipe.device), recipe.defaults
    trials: list[Trial] = []
    with meter.memory():
        if cell.trials:
            from kevbench.protocol.tuning import tune

            with meter.timing("tune_s"):
                parameters, trials = tune(
                    cell.task, recipe, train, cell.grouped, cell.trials, _saver(send), cell.earlier_trials
                )
        meter.costs["tune_s"] = meter.costs.get("tune_s", 0) + sum(
            trial.seconds for trial in cell.earlier_trials
        )
        recipe.seed_global_generators()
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
    table = pa.table({name: pa.array(column, from_pandas=True) for name, column in predictions.items()})
    file = pa.BufferOutputStream()
    pq.write_table(table.take(np.argsort(fold.test_rows)), file, write_statistics=False, store_schema=False)
    return CellOutput(file.getvalue().to_pybytes(), record, loaded_code())


def _checked(recipe: EstimatorFactory) -> EstimatorFactory:
    """The same recipe as last time has been checked already, and has found its estimator."""
    if [recipe] != _last_recipe:
        recipe.check()
        _last_recipe[:] = [recipe]
    return _last_recipe[0]


def _saver(send: Callable[[TrialsSoFar], None]) -> Callable[[Trial], None]:
    trials, last_sent = [], time.monotonic()

    def save(trial: Trial) -> None:
        nonlocal last_sent
        trials.append(trial)
        if time.monotonic() - last_sent > _SAVE_INTERVAL_S:
            send(TrialsSoFar(trials=trials, code=loaded_code()))
            last_sent = time.monotonic()

    return save


def _curves(estimator: object) -> dict[str, list[float]]:
    history = getattr(estimator, "history_", None)
    return (
        {str(name): list(map(float, values)) for name, values in history.items()}
        if isinstance(history, dict)
        else {}
    )


def _warm_up(recipe: EstimatorFactory, train: Part) -> None:
    """A small untimed fit, which starts the GPU and compiles its kernels."""
    few = train.subset(np.random.default_rng(0).permutation(len(train.samples))[:_WARM_UP_SAMPLES])
    # A method may refuse so few samples. Any real fault shows again in the fit that counts.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        learner = recipe.learner(recipe.defaults)
        learner.fit(learns_from(learner, few, few.unlabelled()))
        learner.predict(few.unlabelled())
