"""Finds a spec by its built-in name or by the path of a TOML file."""

import tomllib
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from kevbench.errors import InputError, suggestion
from kevbench.specs.base import Spec
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec

S = TypeVar("S", bound=Spec)
Reference = str | PathLike[str]
KINDS: tuple[type[Spec], ...] = (TaskSpec, MethodSpec, ExperimentSpec)

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the spec folders inside the package; a checkout has them at its root.
_ROOT = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]


def builtins(kind: type[S]) -> list[S]:
    """Return every built-in spec of a `kind`, in order of name."""
    return [_load(kind, path) for path in _builtin_paths(kind).values()]


def builtin_folder(kind: type[Spec]) -> Path:
    """Return the folder that holds the built-in specs of a `kind`."""
    return _ROOT / kind.builtin_folder


def find(kind: type[S], reference: Reference, near: Path | None = None) -> S:
    """The built-in of that name, or the TOML file at that path, which is relative to `near` if given."""
    if is_path(reference):
        return _load(kind, (near or Path()) / Path(reference).expanduser())
    paths = _builtin_paths(kind)
    if reference in paths:
        return _load(kind, paths[str(reference)])
    for other in KINDS:
        if reference in _builtin_paths(other):
            raise InputError(
                f"There is no {kind.noun} '{reference}', but there is such a {other.noun}. "
                f"The {kind.noun}s are: {', '.join(paths)}."
            )
    raise InputError(f"Unknown {kind.noun} '{reference}'. {suggestion(str(reference), paths)}")


def methods_in(folder: Path) -> dict[Path, MethodSpec]:
    """Return the methods among the TOML files of a user's `folder`, by their path."""
    methods = {}
    for path in sorted(folder.glob("*.toml")):
        with suppress(InputError):
            methods[path] = _load(MethodSpec, path)
    return methods


def name_of(kind: type[Spec], reference: Reference) -> str:
    """Return the name under which results are stored for `reference`, which is that name or a TOML file."""
    return find(kind, reference).name if Path(reference).suffix.lower() == ".toml" else str(reference)


def find_any(reference: Reference) -> Spec:
    """A task, method or experiment, whichever `reference` names."""
    if is_path(reference):
        keys = _read(Path(reference).expanduser()).keys()
        return find(max(KINDS, key=lambda kind: len(keys & kind.model_fields.keys())), reference)
    kinds = {name: kind for kind in KINDS for name in _builtin_paths(kind)}
    if reference not in kinds:
        raise InputError(f"Unknown name '{reference}'. {suggestion(str(reference), kinds)}")
    return find(kinds[str(reference)], reference)


def parts_of(experiment: ExperimentSpec, within: tuple[str, ...] = ()) -> list[ExperimentSpec]:
    """Return the plain experiments that make up `experiment`, which is included by those `within`."""
    if experiment.name in within:
        raise InputError(f"The experiment '{experiment.name}' includes itself.")
    included = (find(ExperimentSpec, name, experiment.folder) for name in experiment.include)
    return [
        *experiment.own_parts(),
        *(p for each in included for p in parts_of(each, (*within, experiment.name))),
    ]


def validated(kind: type[S], content: dict[str, Any], origin: str) -> S:
    """`content` as a spec, or an error that says where in `origin` the first fault is."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            raise InputError(f"{origin}: add the key '{key}'.") from None
        if fault["type"] == "value_error":
            where = f"in [{key}], " if key else ""
            raise InputError(f"{origin}: {where}{fault['msg'].removeprefix('Value error, ')}") from None
        is_import = fault["type"] == "string_pattern_mismatch" and not key.startswith("files.")
        rule = (
            "It should name a module and something in it, as in 'module:Name'" if is_import else fault["msg"]
        )
        raise InputError(f"{origin}: '{key}' cannot be {fault['input']!r}. {rule}.") from None


def anchored(reference: Reference) -> str:
    """Return `reference` in a form that means the same from any folder."""
    return str(Path(reference).expanduser().absolute()) if is_path(reference) else str(reference)


def own_name(kind: type[Spec], name: str) -> str:
    """Return the `name` of a user's spec, marked if a built-in has it, so that it cannot pass for that."""
    return f"{name} (own)" if name in _builtin_paths(kind) else name


def _builtin_paths(kind: type[Spec]) -> dict[str, Path]:
    return {path.stem: path for path in sorted(builtin_folder(kind).glob("*.toml"))}


def is_path(reference: Reference) -> bool:
    """Return whether `reference` is the path of a TOML file, and not a built-in's name."""
    path = Path(reference)
    return not isinstance(reference, str) or path.suffix.lower() == ".toml" or len(path.parts) > 1


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _load(kind: type[S], path: Path) -> S:
    content = {"name": path.stem, **_read(path), "folder": None}
    content.pop("pickled", None)
    builtin_paths = _builtin_paths(kind)
    if kind is TaskSpec and isinstance(owner := content.get("files"), str):
        if owner not in builtin_paths:
            raise InputError(f"{path}: 'files' names no built-in task. {suggestion(owner, builtin_paths)}")
        content["files"] = _read(builtin_paths[owner]).get("files", {})
    if path.resolve() not in builtin_paths.values():
        content["folder"] = path.resolve().parent
        if isinstance(content["name"], str):
            content["name"] = own_name(kind, content["name"])
    return validated(kind, content, str(path))
