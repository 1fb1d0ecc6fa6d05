"""Turns a user's table into a task file, and a user's estimator into a method."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import tomli_w

from kevbench.errors import InputError, blaming
from kevbench.io.atomic import write_bytes, write_text
from kevbench.io.columns import find_column
from kevbench.io.tables import from_astropy
from kevbench.runner.digests import digest_of_bytes
from kevbench.specs.base import Scalar
from kevbench.specs.catalogue import Reference, anchored, builtins
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import OwnData

if TYPE_CHECKING:
    from astropy.table import Table

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Table"
Methods: TypeAlias = Any
"""A name, a TOML file or an estimator; a list of those; or a dictionary of estimators by name."""
_LONGEST_NAME = 60


def own_task(
    data: "Data | None",
    label: str | None,
    group: str | None,
    drop: str | Sequence[str],
    settings: Mapping[str, Scalar] | None,
    folder: Path,
) -> Path | None:
    """Saves the task in `folder`, beside any other of its name, and returns its file. None without data."""
    if data is None:
        if label or group or drop:
            raise InputError("--label, --group and --drop describe a table. Give it with --data.")
        return None
    from kevbench.tracks.own.describing import task_content
    from kevbench.tracks.own.listing import group_advice, read_rows

    if not label:
        raise InputError("Say which column holds the class: --label COLUMN")
    folder = folder.expanduser().resolve()
    path = Path(data).expanduser().resolve() if isinstance(data, str | os.PathLike) else _saved(data, folder)
    with blaming(path):
        table = read_rows(path, label, group)
        if not group:
            raise InputError(
                "say what must never be in both training and test, such as the object. "
                f"{group_advice(table, label)}"
            )
        kind, radius = _sky_radius(group)
        dropped = (drop,) if isinstance(drop, str) else tuple(drop)
        facts = OwnData(
            file=os.path.relpath(path, folder), label=label, group=kind, drop=dropped, sky_radius_deg=radius
        )
        text = tomli_w.dumps(task_content(table, path, facts, dict(settings or {})))
    stem = re.sub(r"[^\w+-]+", "_", f"{path.name.partition('.')[0]}-{label}-by-{group}")[:_LONGEST_NAME]
    files = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.toml" for number in count(1))
    file = next(each for each in files if not each.exists() or each.read_bytes() == text.encode())
    write_text(file, text)
    return file


@contextmanager
def one_task(
    task: Reference | None,
    data: "Data | None",
    label: str | None,
    group: str | None,
    drop: str | Sequence[str],
    settings: Mapping[str, Scalar] | None,
) -> Iterator[Reference]:
    """The named task, or one for the data that lasts as long as the block."""
    if (task is None) == (data is None):
        raise InputError("Give either a task or --data.")
    with tempfile.TemporaryDirectory() as folder:
        yield own_task(data, label, group, drop, settings, Path(folder)) or task or ""


def split_methods(methods: Methods) -> tuple[list[str], list[MethodSpec]]:
    """The references among them, and a method for each estimator."""
    if isinstance(methods, Mapping):
        return [], [_method_of(estimator, str(name)) for name, estimator in methods.items()]
    given = list(methods) if isinstance(methods, list | tuple) else [methods]
    references = [anchored(each) for each in given if isinstance(each, str | os.PathLike)]
    estimators = [each for each in given if not isinstance(each, str | os.PathLike)]
    return references, [_method_of(each, type(each).__name__) for each in estimators]


def _method_of(estimator: Any, name: str) -> MethodSpec:
    import cloudpickle
    from sklearn.base import clone

    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"A method is a name, a TOML file or an estimator like SVC(), not {estimator!r}.")
    # A clone has forgotten any data that it was fitted to.
    fresh, kind = clone(estimator, safe=False), type(estimator)
    return MethodSpec(
        name=f"{name} (own)" if name in {method.name for method in builtins(MethodSpec)} else name,
        kind="classify"
        if hasattr(fresh, "predict_proba") or not hasattr(fresh, "fit_predict")
        else "cluster",
        estimator=f"{kind.__module__}.{kind.__name__}",
        pickled=cloudpickle.dumps(fresh),
    )


def _sky_radius(group: str) -> tuple[str, float]:
    if found := re.fullmatch(r"sky:(\d*\.?\d+)", group, re.IGNORECASE):
        if not 0 < float(found[1]) <= 30:
            raise InputError("the radius of --group sky must be above 0 and at most 30 degrees.")
        return "sky", float(found[1])
    return group, OwnData.model_fields["sky_radius_deg"].default


def _saved(data: Any, folder: Path) -> Path:
    if hasattr(data, "colnames"):
        data = from_astropy(data)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"'data' must be a file, a DataFrame or an astropy Table, not a {type(data).__name__}."
        )
    table = data.reset_index(drop=data.index.names == [None] or set(data.index.names) <= set(data)).rename(
        columns=str
    )
    if table.columns.has_duplicates:
        raise InputError("Two columns of 'data' have one name. Rename one.")
    for name, column in table.items():
        if column.dtype == object and not column.map(pd.api.types.is_list_like).any():
            table[name] = column.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell).astype(
                "str"
            )
    if (paths := find_column(table, "path")) is not None:
        table[paths.name] = paths.map(
            lambda cell: str(Path(cell).expanduser().absolute()), na_action="ignore"
        )
    content = table.to_parquet(index=False)
    write_bytes(path := folder / f"table-{digest_of_bytes(content)[:6]}.parquet", content)
    return path
