"""Fitting a model to a whole task, and applying it to a user's files."""

import logging
import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from kevbench.api.own_data import Data, one_task
from kevbench.dataset import Prediction
from kevbench.errors import InputError
from kevbench.io.atomic import replacing
from kevbench.io.tables.files import check_writable, write_table
from kevbench.models.prediction import Predictor
from kevbench.models.storage import ModelCard, check_destination, load_model, save_model
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Methods, Reference, find, find_any, is_path, split_methods, validated
from kevbench.specs.experiment import DEFAULT_TRIALS, ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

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
    # Imported late, so that `predict` does not wait for what only training needs.
    from kevbench.auditing.run import summarise_and_audit
    from kevbench.execution.resources import choose_device
    from kevbench.models.fitting import fit_model
    from kevbench.protocol.factory import EstimatorFactory
    from kevbench.protocol.task_data import TaskData

    if out is None:
        raise InputError("Give 'out', the model folder to write.")
    folder = Path(out).expanduser()
    check_destination(folder)
    trials = DEFAULT_TRIALS if trials is None else trials
    validated(
        ExperimentSpec, {"name": "fit", "tasks": ["any"], "trials": trials, "seed": seed}, "The options"
    )
    with one_task(task, data, label, group, drop, keep, settings) as reference:
        spec = find(TaskSpec, reference)
        chosen = _chosen_method(method, spec)
        factory = EstimatorFactory(chosen, spec.track, seed, choose_device(device), 1, spec.has_raw_units)
        factory.check()
        task_data = TaskData(spec, spec.resolve(settings or {}))
        summarise_and_audit(task_data)
        model = fit_model(task_data, factory, trials)
    save_model(model, folder)
    return model.card


def _chosen_method(method: Methods, task: TaskSpec) -> MethodSpec:
    references, estimators = split_methods([] if method is None else [method])
    reference = references[0] if references else task.recommended
    chosen = estimators[0] if estimators else find(MethodSpec, reference, task.folder).for_task(task)
    if reason := chosen.unsuitable_for(task) or chosen.unavailable():
        raise InputError(f"{chosen.name} cannot be fitted to {task.name}: {reason}.")
    return chosen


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
