"""Fitting a model to a whole task, and applying it to a user's files."""

import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from kevbench.api.own_data import Data, one_task
from kevbench.dataset import Inputs, Prediction
from kevbench.errors import InputError
from kevbench.execution.progress import WorkLeft
from kevbench.execution.resources import choose_device
from kevbench.io.atomic import replacing
from kevbench.io.tables.files import check_writable, write_table
from kevbench.models.prediction import HOOKS, Predictor
from kevbench.models.storage import Model, ModelCard, check_destination, load_model, save_model
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.learners import Classifier
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Methods, Reference, find, find_any, is_path, split_methods, validated
from kevbench.specs.experiment import DEFAULT_TRIALS, ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec
from kevbench.store.records import describe_error

logger = logging.getLogger(__name__)

File = str | PathLike[str]


def fit(
    task: Reference | None = None,
    out: File | None = None,
    *,
    data: "Data | None" = None,
    label: str | None = None,
    group: str | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    method: Methods = None,
    settings: Mapping[str, Scalar] | None = None,
    trials: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> ModelCard:
    """Tunes and fits a method, the task's recommended one by default, on all of a task or of `data`."""
    if out is None:
        raise InputError("Give 'out', the model folder to write.")
    check_destination(folder := Path(out).expanduser())
    trials = DEFAULT_TRIALS if trials is None else trials
    validated(
        ExperimentSpec, {"name": "fit", "tasks": ["any"], "trials": trials, "seed": seed}, "The options"
    )
    with one_task(task, data, label, group, drop, keep, settings) as reference:
        spec = find(TaskSpec, reference)
        references, estimators = split_methods([] if method is None else [method])
        chosen = (
            estimators[0]
            if estimators
            else find(MethodSpec, references[0] if references else spec.recommended, spec.folder)
        )
        return _fit(spec, chosen.for_track(spec.track), settings, trials, seed, device, folder)


def _fit(
    spec: TaskSpec,
    chosen: MethodSpec,
    settings: Mapping[str, Scalar] | None,
    trials: int,
    seed: int,
    device: str,
    folder: Path,
) -> ModelCard:
    from kevbench.auditing.run import summarise_and_audit
    from kevbench.protocol.task_data import TaskData
    from kevbench.protocol.tuning import TuningError, tune

    if reason := chosen.unsuitable_for(spec):
        raise InputError(f"{chosen.name} cannot be fitted to {spec.name}: {reason}.")
    recipe = EstimatorFactory(chosen, spec.track, seed, choose_device(device))
    recipe.check()
    data = TaskData(spec, spec.resolve(settings or {}))
    caveat = summarise_and_audit(data).caveat
    whole, trials, started = data.whole(chosen), chosen.useful_trials(trials), time.perf_counter()
    try:
        with WorkLeft("trials", [chosen.name] * trials) as work:
            parameters, _ = tune(
                spec, recipe, whole, data.grouped, trials, lambda t: work.advance(chosen.name, t.seconds)
            )
        recipe.seed_global_generators()
        learner = recipe.learner(parameters)
        if isinstance(learner, Classifier):
            learner.fit(whole)
    except (ValueError, TypeError, TuningError) as error:
        raise InputError(f"{chosen.name} could not be fitted: {describe_error(error)}") from error
    card = ModelCard(
        task=spec.name,
        own_task=spec.folder is not None,
        uses_task_code=bool(
            spec.reader or spec.presenter or spec.overview or (spec.features and not chosen.track)
        ),
        hooks={hook: path for hook in HOOKS if spec.data and (path := getattr(spec, hook))},
        categories={name: list(column.cat.categories) for name, column in _categorical(data.inputs)},
        own_data=spec.data is not None,
        units=dict(getattr(data.inputs, "attrs", {}).get("units", {})) if spec.data else {},
        kind=spec.kind,
        simulated=spec.simulated,
        caveat=caveat,
        settings=data.settings,
        method=chosen.name,
        parameters=parameters,
        classes=learner.classes if isinstance(learner, Classifier) else [],
        columns=list(getattr(data.inputs, "columns", ())),
        features=None if chosen.track or not spec.features else list(getattr(data.features, "columns", ())),
        cluster_count_parameter=chosen.cluster_count_parameter,
    )
    save_model(Model(card, learner), folder)
    logger.info(
        f"Fitted {chosen.name} to {len(whole.samples)} samples in {time.perf_counter() - started:.1f} s."
    )
    return card


def _categorical(inputs: Inputs) -> Iterable[tuple[str, pd.Series]]:
    return list(inputs.select_dtypes("category").items()) if isinstance(inputs, pd.DataFrame) else []


def predict(
    model: File,
    files: File | Sequence[File],
    out: File | None = None,
    *,
    settings: Mapping[str, Scalar] | None = None,
    trust: Sequence[Reference] = (),
) -> Prediction:
    """Each file's rows with their predictions. If `out` is given they go there, and any figures beside it.

    `settings` go to the track's reader. `trust` names the TOML files of your own method or task, or types.
    """
    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    if not paths:
        raise InputError("Give at least one file to predict.")
    if destination := None if out is None else Path(out).expanduser():
        check_writable(destination, paths)
    specs = [find_any(reference) for reference in trust if is_path(reference)]
    types = [str(reference) for reference in trust if not is_path(reference)]
    loaded = load_model(Path(model).expanduser(), [s for s in specs if isinstance(s, MethodSpec)], types)
    if loaded.card.simulated:
        logger.info(f"This model was fitted to simulated data ({loaded.card.task}).")
    if loaded.card.caveat:
        logger.info(f"This model's task is marked '{loaded.card.caveat}'.")
    predictor = Predictor(loaded, [spec for spec in specs if isinstance(spec, TaskSpec)], settings or {})
    prediction = predictor.predict(paths)
    if destination:
        write_table(prediction.table, destination)
        for name, figure in prediction.figures.items():
            with replacing(image := destination.with_name(f"{destination.stem}-{name}.png")) as temporary:
                figure.savefig(temporary, format="png")
            logger.info(f"Drew {image}")
    return prediction
