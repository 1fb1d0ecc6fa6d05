"""Turns the estimators that are given in Python into methods, and tells different ones apart."""

import inspect
import re
from collections.abc import Mapping
from itertools import count
from os import PathLike
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from kevbench.errors import InputError
from kevbench.specs.catalogue import anchored, own_name
from kevbench.specs.method import MethodSpec

Methods: TypeAlias = Any
"""A name, a TOML file or an estimator; a list of those; or a dictionary of estimators by name."""


def split_methods(
    methods: Methods, taken: Mapping[str, str] | None = None
) -> tuple[list[str], list[MethodSpec]]:
    """Return the names and files among `methods`, and a spec for each estimator among them.

    An estimator with no name gets its class's. If `taken`, which holds descriptions by name, or an earlier
    estimator has that name for something else, a number is added, so that neither replaces the other.
    """
    if isinstance(methods, Mapping):
        return [], [_method_of(estimator, str(name)) for name, estimator in methods.items()]
    references = []
    specs = []
    descriptions = dict(taken or {})
    for method in methods if isinstance(methods, list | tuple) else [methods]:
        if isinstance(method, str | PathLike):
            references.append(anchored(method))
            continue
        spec = _method_of(method, type(method).__name__)
        names = (spec.name if number == 1 else f"{spec.name}-{number}" for number in count(1))
        name = next(each for each in names if descriptions.get(each) in (None, spec.description))
        descriptions[name] = spec.description
        specs.append(spec.model_copy(update={"name": name}))
    return references, specs


def is_clusterer(estimator: Any) -> bool:
    """Return whether `estimator` has `fit_predict` and is fitted without labels.

    Probabilities do not tell: a mixture model has them too, but for its components and not for classes.
    """
    from sklearn.base import ClassifierMixin
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return is_clusterer(estimator[-1])
    if isinstance(estimator, ClassifierMixin) or not hasattr(estimator, "fit_predict"):
        return False
    try:
        inspect.signature(getattr(estimator, "fit", estimator.fit_predict)).bind("X")
    except TypeError:
        return False
    return True


def _method_of(estimator: Any, name: str) -> MethodSpec:
    import cloudpickle
    from sklearn.base import clone

    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"A method is a name, a TOML file or an estimator like SVC(), not {estimator!r}.")
    # A clone has forgotten any data that it was fitted to.
    fresh = clone(estimator, safe=False)
    parameters = fresh.get_params() if hasattr(fresh, "get_params") else vars(fresh)
    listed = ", ".join(f"{name}={_describe(value)}" for name, value in sorted(parameters.items()))
    return MethodSpec(
        name=own_name(MethodSpec, name),
        description=f"{type(fresh).__name__}({listed})",
        kind="cluster" if is_clusterer(fresh) else "classify",
        estimator=f"{type(fresh).__module__}.{type(fresh).__name__}",
        pickled=cloudpickle.dumps(fresh),
        pickled_classes=_classes_digest([fresh, *parameters.values()]),
    )


def _describe(value: Any) -> str:
    """Its `repr`, with a digest where that hides a difference: of two lambdas, or of two long arrays."""
    if isinstance(value, FunctionType) and _has_no_module(value):
        return f"{value.__name__}#{_digest(_function_content(value))}"
    if hasattr(type(value), "__array__") and hasattr(value, "__len__"):
        return f"{type(value).__name__}#{_digest(value)}"
    return _steady_repr(value)


def _classes_digest(parts: list[Any]) -> str:
    """A digest of the classes that were written in a script or a notebook, which no file's digest covers."""
    classes = [base for part in parts for base in type(part).__mro__ if _has_no_module(base)]
    functions = [each for base in classes for each in vars(base).values() if isinstance(each, FunctionType)]
    return _digest([_function_content(each) for each in functions]) if functions else ""


def _has_no_module(defined: type | FunctionType) -> bool:
    """Whether it cannot be imported, so that its name says nothing of its content."""
    return defined.__module__ == "__main__" or "<" in defined.__qualname__


def _function_content(function: FunctionType) -> str:
    """Its code and the values that it uses, but not the place where it was written."""
    used = inspect.getclosurevars(function)
    values = {
        name: _code_content(value.__code__) if isinstance(value, FunctionType) else _steady_repr(value)
        for name, value in {**used.globals, **used.nonlocals}.items()
        if not inspect.ismodule(value)
    }
    return _steady_repr([_code_content(function.__code__), function.__defaults__, sorted(values.items())])


def _code_content(code: CodeType) -> list[Any]:
    constants = [_code_content(c) if isinstance(c, CodeType) else _steady_repr(c) for c in code.co_consts]
    return [code.co_code, code.co_names, constants]


def _steady_repr(value: Any) -> str:
    """Without what differs from run to run: memory addresses, and the order of a set."""
    text = repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))


def _digest(value: Any) -> str:
    import joblib

    return str(joblib.hash(value, "sha1"))[:12]
