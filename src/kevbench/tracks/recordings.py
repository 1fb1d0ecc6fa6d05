"""One object's light curve or event file, read as a task's settings ask, for training and for `predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import FiniteFloat, PositiveFloat
from scipy.ndimage import uniform_filter1d

from kevbench.dataset import FileSamples
from kevbench.errors import InputError
from kevbench.io.astro.events import region_of
from kevbench.io.astro.light_curves import TextLayout
from kevbench.io.astro.series import Binning, Series, read_series
from kevbench.signal.events import ALL_ENERGIES
from kevbench.signal.windows import Stretch
from kevbench.specs.base import Settings
from kevbench.tracks.windowing import file_windows

# One bin holds too few photons for a colour.
_BINS_PER_COLOUR = 64
# The methods were designed on rates of about 100, and work in single precision.
_METHODS_EXPONENT = 2


def binning_of(settings: Settings, ra: float | None = None, dec: float | None = None) -> Binning:
    """Return how a task with these settings bins events. `ra` and `dec` replace the file's target."""
    hard_kev = float(settings.get("hard_kev", 0))
    return Binning(
        float(settings["bin_s"]),
        "energy" if settings["weight"] == "energy" else "counts",
        (ALL_ENERGIES, (hard_kev, np.inf)) if hard_kev else (),
        region_of(float(settings.get("radius_arcsec", 0)), ra, dec),
    )


def layout_of(settings: Settings) -> TextLayout:
    """Return what these settings say about the columns of a light curve."""
    unit = settings.get("time_unit")
    return TextLayout(
        str(settings.get("rate_column", "")) or None,
        "d" if unit == "d" else "s" if unit == "s" else None,
        float(settings.get("file_bin_s", 0)) or None,
    )


def rate_exponent(series: Series) -> float | None:
    """Return the logarithm of the mean size of the summed rate, or None if there is no rate but 0."""
    rates = np.concatenate([[], *(stretch.rates.sum(axis=0) for stretch in series.stretches)])
    return float(np.log10(np.abs(rates).mean())) if rates.any() else None


def as_inputs(stretch: Stretch, settings: Settings) -> Stretch:
    """Return what methods see: the total rate and, with `hard_kev`, the running share of hard photons."""
    if settings.get("hard_kev"):
        total, hard = uniform_filter1d(stretch.rates, _BINS_PER_COLOUR, axis=1)
        share = np.divide(hard, total, out=np.zeros_like(hard), where=total > 1e-9)
        return replace(stretch, rates=np.stack([stretch.rates[0], share]))
    rates = stretch.rates.sum(axis=0, keepdims=True)
    if settings.get("rescale"):
        rates *= 10.0 ** (_METHODS_EXPONENT - int(settings["rate_exponent"]))
    return replace(stretch, rates=rates)


def check_units(series: Series, settings: Settings) -> None:
    """Refuse rates so far from the task's `rate_exponent`, if it has one, that their unit must differ."""
    if "rate_exponent" not in settings or (exponent := rate_exponent(series)) is None:
        return
    usual = int(settings["rate_exponent"])
    if abs(exponent - usual) > int(settings["rate_decades"]):
        raise InputError(
            f"its rates are about 1e{round(exponent)}, and those of the training list about 1e{usual}, so "
            "their units must differ. Convert it to the unit of the others. If sources really differ so "
            f"much, run or fit with --set rate_decades={int(abs(exponent - usual)) + 1}."
        )


def read(
    path: Path,
    settings: Settings,
    *,
    stride_s: PositiveFloat | None = None,
    radius_arcsec: PositiveFloat | None = None,
    ra: FiniteFloat | None = None,
    dec: FiniteFloat | None = None,
    rate_column: int | str | None = None,
    time_unit: Literal["s", "d"] | None = None,
    file_bin_s: PositiveFloat | None = None,
) -> FileSamples:
    """Return a file's windows as those of one object. Each keyword replaces the model's own setting."""
    given = {
        "stride_s": stride_s,
        "radius_arcsec": radius_arcsec,
        "rate_column": rate_column,
        "time_unit": time_unit,
        "file_bin_s": file_bin_s,
    }
    settings = settings | {name: value for name, value in given.items() if value is not None}
    series = read_series(path, binning_of(settings, ra, dec), layout_of(settings))
    check_units(series, settings)
    stretches = [as_inputs(stretch, settings) for stretch in series.stretches]
    samples = file_windows(replace(series, stretches=stretches), settings)
    return replace(samples, objects=[path.name] * len(samples.inputs))
