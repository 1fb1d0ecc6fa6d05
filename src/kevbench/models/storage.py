"""A model folder: `model.json`, and the estimator in skops's format, which holds data and no code."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import skops.io
from pydantic import Field, ValidationError

from kevbench.errors import InputError
from kevbench.io.atomic import write_bytes, write_text
from kevbench.protocol.learners import Classifier, Clusterer, Learner
from kevbench.specs.base import ImportPath, Kind, Settings
from kevbench.specs.catalogue import builtins
from kevbench.specs.imports import load_object, module_origin
from kevbench.specs.method import MethodSpec
from kevbench.store.digests import digest_of_file
from kevbench.store.records import Record

FORMAT = 1
_CARD, _ESTIMATOR = "model.json", "estimator.skops"
_RECORDED_PACKAGES = ("kevbench", "numpy", "scikit-learn", "skops", "xgboost")
_LIBRARY_TYPES = (
    "joblib.memory.Memory",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.utils._bunch.Bunch",
    "sklearn.tree._tree.Tree",
)


class ModelCard(Record):
    format: int = FORMAT
    task: str
    own_task: bool
    uses_task_code: bool
    """Whether predicting needs the task's reader or features."""
    own_data: bool = False
    units: dict[str, str] = Field(default_factory=dict)
    hooks: dict[str, ImportPath] = Field(default_factory=dict)
    """For a user's own data, the reader and features, which need no trust if they are kevbench's."""
    categories: dict[str, list[str]] = Field(default_factory=dict)
    """The values of each column of text."""
    kind: Kind
    simulated: bool
    caveat: str = ""
    settings: Settings
    method: str
    parameters: dict[str, Any]
    classes: list[str]
    columns: list[str]
    """What a table to predict must hold."""
    features: list[str] | None
    """The task's features that the estimator takes, or None if it takes the inputs as they are."""
    cluster_count_parameter: str | None
    versions: dict[str, str] = Field(
        default_factory=lambda: {p: metadata.version(p) for p in _RECORDED_PACKAGES}
    )
    estimator_digest: str = ""


@dataclass(frozen=True)
class Model:
    card: ModelCard
    learner: Learner


def check_destination(folder: Path) -> None:
    if folder.exists() and not (
        folder.is_dir() and ((folder / _CARD).is_file() or not any(folder.iterdir()))
    ):
        raise InputError(f"{folder} exists and is not a model folder. Choose another place for the model.")


def save_model(model: Model, folder: Path) -> None:
    try:
        content = skops.io.dumps(
            [model.learner.estimator, model.learner.preprocessor], compression=zipfile.ZIP_DEFLATED
        )
    except Exception as error:
        raise InputError(
            f"Method {model.card.method} cannot be saved without pickling code: {error}"
        ) from None
    write_bytes(folder / _ESTIMATOR, content)
    card = model.card.model_copy(update={"estimator_digest": digest_of_file(folder / _ESTIMATOR)})
    write_text(folder / _CARD, card.model_dump_json(indent=1))


def load_model(folder: Path, own_methods: Sequence[MethodSpec] = (), own_types: Sequence[str] = ()) -> Model:
    """Builds only types on a fixed list, and those that the caller vouches for."""
    card, file = _read_card(folder), folder / _ESTIMATOR
    if not file.is_file() or digest_of_file(file) != card.estimator_digest:
        raise InputError(
            f"{file} is missing or damaged. Copy the whole folder again, or fit the model again."
        )
    own_methods = [form for method in own_methods for form in method.forms()]
    for method in own_methods:
        load_object(method.estimator, method.folder)
    held = skops.io.get_untrusted_types(file=file)
    known = {*_LIBRARY_TYPES, *own_types}
    methods = [*(form for method in builtins(MethodSpec) for form in method.forms()), *own_methods]
    if refused := [name for name in held if name not in known and not any(_is_of(name, m) for m in methods)]:
        raise InputError(
            f"{folder} holds types that kevbench does not know: {', '.join(refused)}. If you trust it, "
            "add --trust with the TOML of your method, and --trust with each type that is still refused."
        )
    estimator, preprocessor = skops.io.load(file, trusted=held)
    if card.kind == "cluster":
        return Model(card, Clusterer(estimator, preprocessor, card.cluster_count_parameter))
    return Model(card, Classifier(estimator, preprocessor, card.classes))


def _read_card(folder: Path) -> ModelCard:
    if not (folder / _CARD).is_file():
        raise InputError(f"{folder} is not a model folder. Make one with: kevbench fit TASK -o {folder}")
    try:
        content = json.loads((folder / _CARD).read_bytes())
        if content["format"] <= FORMAT:
            return ModelCard(**content)
    except (ValueError, ValidationError, KeyError, TypeError):
        raise InputError(
            f"{folder / _CARD} is damaged. Copy the folder again, or fit the model again."
        ) from None
    raise InputError(
        f"{folder} has model format {content['format']}, newer than this kevbench's {FORMAT}. Upgrade it."
    )


def _is_of(type_name: str, method: MethodSpec) -> bool:
    """Whether the type is the method's estimator, or lies in a module beside a user's own TOML."""
    wanted = method.estimator.replace(":", ".").split(".")
    parts = type_name.split(".")
    if (parts[0], parts[-1]) == (wanted[0], wanted[-1]):
        return True
    try:
        return (
            method.folder is not None and method.folder in module_origin(type_name, method.folder).parents[:2]
        )
    except InputError:
        return False
