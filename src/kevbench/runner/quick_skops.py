"""skops, imported without torch."""

import sys

# skops walks all of scikit-learn, whose adapter for torch would take a third of a `predict`. The walk
# passes over a package that cannot be imported.
_ADAPTER = "sklearn.externals.array_api_compat.torch"
sys.modules.setdefault(_ADAPTER, None)  # type: ignore[arg-type]
try:
    from skops import io
finally:
    if sys.modules[_ADAPTER] is None:
        del sys.modules[_ADAPTER]

__all__ = ["io"]
