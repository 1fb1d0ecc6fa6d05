"""What every task of unevenly sampled light curves shares: its features, and reading a file for a model."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from astropy import units
from pydantic import FiniteFloat

from kevbench.dataset import FileSamples
from kevbench.errors import InputError, TooShortError
from kevbench.io.astro.uneven_curves import CurveFile, CurveLayout, read_uneven_curve
from kevbench.signal.curves import Curve, Curves
from kevbench.signal.uneven_features import uneven_features
from kevbench.specs.base import Settings

TimeUnit = Literal["s", "min", "h", "ks", "d", "yr"]

# How far a file's time scale may lie outside those of the training curves, by whether its unit is known.
_MARGIN_WITHOUT_UNIT = 3
_MARGIN_WITH_UNIT = 100


@dataclass(frozen=True)
class Training:
    """What a task's curves are like, so that a file in other units is converted or refused."""

    since_trigger: bool
    time_scales_s: tuple[float, float]
    """The least and the greatest `time_scale` of its curves."""
    rate_exponent: float
    rate_decades: float
    rate_unit: str = ""


def features(curves: Curves, settings: Settings) -> pd.DataFrame:
    """Return the table that methods see unless they take curves or windows."""
    return uneven_features(curves)


def layout_of(settings: Settings) -> CurveLayout:
    """Return what these settings say about the columns of a light curve."""
    return CurveLayout(**{field.name: str(settings.get(field.name, "")) for field in fields(CurveLayout)})


def time_scale(curve: Curve, since_trigger: bool) -> float | None:
    """Return the seconds from the trigger to the first point, or else the usual step, if there is one."""
    steps = np.diff(np.unique(curve.times))
    if since_trigger:
        return float(curve.times[0])
    return float(np.median(steps)) if len(steps) else None


def rate_exponent(curve: Curve) -> float | None:
    """Return the logarithm of the median size of the values, or None if all are 0."""
    sizes = abs(curve.values[curve.values != 0])
    return float(np.log10(np.median(sizes))) if len(sizes) else None


def in_unit(file: CurveFile, unit: str) -> CurveFile:
    """Return the file with its values converted to `unit`. If either states none, they stay as they are."""
    if not (file.unit and unit) or file.unit == unit:
        return file
    stated, wanted = _parsed_unit(file.unit), _parsed_unit(unit)
    if stated is None or wanted is None:
        # Units are spelt in many ways that no library knows, so the size of the values is left to decide.
        note = f"Its values are in '{file.unit}', which was taken to mean '{unit}'."
        return replace(file, notes=[*file.notes, note])
    if not stated.is_equivalent(wanted):
        raise InputError(f"its values are in '{file.unit}', and those of the task in '{unit}'. Convert them.")
    scale = stated.to(wanted)
    curve = replace(file.curve, values=scale * file.curve.values, errors=scale * file.curve.errors)
    return replace(file, curve=curve)


def _parsed_unit(text: str) -> Any:
    """An astropy unit in which counts and photons are plain numbers, or None if it is not understood."""
    plain = re.sub(r"\b(counts?|cts?|photons?|ph)\b", "ct", text, flags=re.IGNORECASE)
    try:
        with warnings.catch_warnings(action="ignore"):
            unit = units.Unit(plain).decompose()
    except ValueError:
        return None
    return unit / units.ct ** dict(zip(unit.bases, unit.powers, strict=True)).get(units.ct, 0)


def after_trigger(file: CurveFile, trigger: float | None = None) -> CurveFile:
    """Return the points that follow the trigger, timed from it. `trigger` is in the file's own unit."""
    times = file.curve.times
    if trigger is not None:
        times = times - trigger * (file.seconds_per_unit or 1)
    elif file.trigger_s and times[-1] > file.trigger_s:
        times = times - file.trigger_s
    elif file.has_dates:
        raise InputError(
            "its times are dates, but must count from the trigger. Subtract the trigger's time or, to "
            "predict, give its MJD: --set trigger=MJD"
        )
    is_after = times > 0
    if not is_after.any():
        raise TooShortError("it has no point after the trigger.")
    curve = Curve.of(
        np.where(is_after, times, np.nan), file.curve.values, file.curve.errors, file.curve.is_limit
    )
    notes = [] if is_after.all() else ["Left out the points up to the trigger."]
    return replace(file, curve=curve, notes=[*file.notes, *notes])


def check_like_training(file: CurveFile, training: Training) -> list[str]:
    """Refuse a file whose times or values must be in another unit. Return notes on what is only unusual."""
    exponent = rate_exponent(file.curve)
    if exponent is not None and abs(exponent - training.rate_exponent) > training.rate_decades:
        unit = f" {training.rate_unit}".rstrip()
        raise InputError(
            f"its values are about 1e{round(exponent)}, and those of the training curves about "
            f"1e{training.rate_exponent:g}{unit}, so their units must differ. Convert them."
        )
    scale = time_scale(file.curve, training.since_trigger)
    least, greatest = training.time_scales_s
    if scale is None or not greatest:
        return []
    excess = max(least / scale, scale / greatest)
    if excess <= _MARGIN_WITHOUT_UNIT:
        return []
    what = "it starts {:.3g} s after the trigger" if training.since_trigger else "its usual step is {:.3g} s"
    fault = f"{what.format(scale)}, against {least:.3g} to {greatest:.3g} s for the training curves."
    origin = " If they do not count from the trigger, give its time: --set trigger=TIME"
    origin = origin if training.since_trigger else ""
    if file.seconds_per_unit is None:
        raise InputError(
            f"if its times are seconds, {fault} State their unit, as in --set time_unit=d.{origin}"
        )
    if excess > _MARGIN_WITH_UNIT:
        raise InputError(f"{fault} Check the unit of its times, and of those.{origin}")
    return [f"Take the result with care: {fault}"]


def reader(training_of: Callable[[Settings], Training]) -> Callable[..., FileSamples]:
    """Return a task's reader for `predict`. `training_of` describes the curves of a model's settings."""

    def read(
        path: Path,
        settings: Settings,
        *,
        time_column: int | str | None = None,
        time_unit: TimeUnit | None = None,
        rate_column: int | str | None = None,
        error_column: int | str | None = None,
        limit_column: int | str | None = None,
        trigger: FiniteFloat | None = None,
    ) -> FileSamples:
        """Return a file's curve as one sample. Each keyword replaces the model's own setting."""
        given = {
            "time_column": time_column,
            "time_unit": time_unit,
            "rate_column": rate_column,
            "error_column": error_column,
            "limit_column": limit_column,
        }
        layout = layout_of(settings | {name: value for name, value in given.items() if value is not None})
        training = training_of(settings)
        file = in_unit(read_uneven_curve(path, layout), training.rate_unit)
        if training.since_trigger:
            file = after_trigger(file, trigger)
        elif trigger is not None:
            raise InputError("this model's times do not count from a trigger. Leave out --set trigger.")
        notes = [*file.notes, *check_like_training(file, training)]
        carried = pd.DataFrame({"points": [len(file.curve)], "upper_limits": [file.curve.is_limit.sum()]})
        curves = Curves.of([file.curve], training.since_trigger)
        return FileSamples(curves, carried, notes=notes, objects=[path.name])

    return read
