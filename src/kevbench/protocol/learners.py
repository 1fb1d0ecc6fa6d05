"""Gives every estimator one interface, and checks what it returns."""

import copy
import inspect
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.metadata_routing import get_routing_for_object

from kevbench.dataset import Inputs, take
from kevbench.protocol.folds import Part
from kevbench.signal.arrays import FloatArray


class BadOutputError(ValueError):
    """An estimator returned something that cannot be scored."""


@dataclass
class Classifier:
    """The estimator gets the classes as numbers from 0, in sorted order."""

    estimator: Any
    preprocessor: Any
    classes: list[str] = field(default_factory=list)

    def fit(self, part: Part) -> None:
        codes, classes = pd.factorize(part.samples["label"], sort=True)
        self.classes = list(classes)
        # The copy keeps an estimator that works in place from spoiling later trials.
        inputs = self.preprocessor.fit_transform(part.inputs) if self.preprocessor else part.inputs.copy()
        self._call("fit", part, inputs, codes)

    def predict(self, part: Part) -> pd.DataFrame:
        """`label` and, if the estimator gives them, `p_<class>`."""
        inputs = self.preprocessor.transform(part.inputs) if self.preprocessor else part.inputs.copy()
        rows, names = len(part.samples), np.array(self.classes, object)
        if not hasattr(self.estimator, "predict_proba"):
            codes = _checked(self._call("predict", part, inputs), (rows,), "predict")
            if not np.isin(codes, np.arange(len(names))).all():
                raise BadOutputError("predict returned a class that was not in the y given to fit.")
            return pd.DataFrame({"label": names[codes.astype(int)]})
        order = np.asarray(getattr(self.estimator, "classes_", range(len(names))), int)
        given = _checked(self._call("predict_proba", part, inputs), (rows, len(order)), "predict_proba")
        if given.min() < 0 or not np.allclose(given.sum(axis=1), 1, atol=1e-3):
            raise BadOutputError("predict_proba returned a row that is negative or does not add up to 1.")
        probabilities = np.zeros((rows, len(names)))
        probabilities[:, order] = given
        columns = {f"p_{name}": values for name, values in zip(names, probabilities.T, strict=True)}
        return pd.DataFrame({"label": names[probabilities.argmax(axis=1)], **columns}, copy=False)

    @property
    def device(self) -> str:
        return str(getattr(self.estimator, "device_", getattr(self.estimator, "device", "cpu")))

    def _call(self, name: str, part: Part, *arguments: Any) -> Any:
        method = getattr(self.estimator, name)
        is_routed = get_routing_for_object(self.estimator).consumes(name, ["groups"])
        if is_routed or "groups" in inspect.signature(method).parameters:
            return method(*arguments, groups=part.samples["group"].to_numpy())
        return method(*arguments)


@dataclass
class Clusterer:
    """Clusters each episode by itself, with a fresh copy of the estimator."""

    estimator: Any
    preprocessor: Any
    count_parameter: str | None
    device: str = "cpu"
    _table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def fit(self, part: Part) -> None:
        size, counts = len(part.samples), part.samples.get("cluster_count")
        columns: dict[str, NDArray[Any]] = {"cluster": np.full(size, -1)}
        for rows in part.samples.groupby("episode").indices.values():
            found = self._cluster(
                take(part.inputs, rows), None if counts is None else int(counts.iloc[rows[0]])
            )
            for name, values in found.items():
                if name not in columns:
                    columns[name] = np.full(size, np.nan, values.dtype)
                columns[name][rows] = values
        self._table = pd.DataFrame(columns)

    def predict(self, part: Part) -> pd.DataFrame:
        """For the part that was fitted: `cluster` (-1 is noise), and maybe its `label` and `statistic`."""
        return self._table

    def _cluster(self, inputs: Inputs, count: int | None) -> dict[str, NDArray[Any]]:
        estimator = copy.deepcopy(self.estimator)
        if self.count_parameter and count is not None:
            estimator.set_params(**{self.count_parameter: count})
        if self.preprocessor:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "n_quantiles")
                inputs = copy.deepcopy(self.preprocessor).fit_transform(inputs)
        given = _checked(estimator.fit_predict(inputs), (len(inputs),), "fit_predict")
        if (given % 1).any():
            raise BadOutputError("fit_predict returned a cluster number that is not whole.")
        self.device = str(getattr(estimator, "device_", "cpu"))
        clusters = given.astype(np.intp).clip(-1)
        found: dict[str, NDArray[Any]] = {"cluster": clusters}
        for column, attribute, kind in (
            ("label", "cluster_names_", object),
            ("statistic", "cluster_scores_", float),
        ):
            if hasattr(estimator, attribute):
                values = getattr(estimator, attribute)
                by_cluster = dict(values.items() if hasattr(values, "items") else enumerate(values))
                numbers, places = np.unique(clusters, return_inverse=True)
                own = np.array([by_cluster.get(number, np.nan) for number in numbers.tolist()], kind)
                if (pd.isna(own) if kind is object else ~np.isfinite(own))[numbers >= 0].any():
                    raise BadOutputError(f"{attribute} needs one value for each cluster.")
                found[column] = own[places]
        return found


Learner = Classifier | Clusterer


def learns_from(learner: Learner, train: Part, test: Part) -> Part:
    """A classifier is fitted to the training part; a clusterer to the unlabelled samples that it clusters."""
    return train if isinstance(learner, Classifier) else test


def _checked(output: Any, shape: tuple[int, ...], source: str) -> FloatArray:
    values = np.asarray(output, float)
    if values.shape != shape:
        raise BadOutputError(f"{source} returned an array of shape {values.shape}, not {shape}.")
    if not np.isfinite(values).all():
        raise BadOutputError(f"{source} returned NaN or infinity.")
    return values
