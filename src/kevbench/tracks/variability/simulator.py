"""An outburst of IGR J17091-3624: observations in Court's nine classes, as Poisson counts in two bands."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kevbench.dataset import Dataset
from kevbench.signal.curves import Stretch
from kevbench.specs.base import Settings
from kevbench.tracks.variability.patterns import STEP_S, pattern
from kevbench.tracks.variability.windowing import mcrab_dataset

FINEST_BIN_S = 0.125
_COURT_BIN_S = 0.5
_DURATIONS_S = (1600, 3400)


class Variability(NamedTuple):
    """Pairs are a mean and a standard deviation between observations."""

    orbits: int
    rate: tuple[float, float]
    rms: tuple[float, float]
    """In bins of 0.5 s, counting noise included."""
    hard_share: float
    hardens_when_bright: float
    epochs_mjd: tuple[tuple[int, int], ...]


# Orbits, rates and rms follow Court's thesis, and the epochs the real outburst. The colours are our choice.
CLASSES = {
    "I": Variability(31, (107, 12), (0.16, 0.02), 0.30, 0.0, ((55622, 55646),)),
    "II": Variability(26, (57, 6), (0.19, 0.02), 0.25, 0.0, ((55700, 55740),)),
    "III": Variability(14, (85, 12), (0.20, 0.02), 0.27, 0.15, ((55640, 55650), (55755, 55762))),
    "IV": Variability(31, (95, 12), (0.32, 0.04), 0.27, 0.15, ((55647, 55700), (55775, 55790))),
    "V": Variability(35, (90, 14), (0.49, 0.04), 0.27, 0.1, ((55660, 55680), (55750, 55800))),
    "VI": Variability(29, (107, 18), (0.38, 0.07), 0.28, 0.1, ((55750, 55830),)),
    "VII": Variability(11, (112, 7), (0.51, 0.05), 0.28, 0.05, ((55755, 55770),)),
    "VIII": Variability(16, (120, 14), (0.47, 0.04), 0.28, 0.05, ((55755, 55770),)),
    "IX": Variability(50, (114, 13), (0.20, 0.03), 0.33, 0.0, ((55830, 55960),)),
}
_HARD_SHARE_SPREAD = 0.02
_WEAKEST_PATTERN = 0.6


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    all_orbits = sum(each.orbits for each in CLASSES.values())
    observations = []
    for place, (label, each) in enumerate(CLASSES.items()):
        for number in range(max(3, round(int(settings["observations"]) * each.orbits / all_orbits))):
            observations.append((observe(label, np.random.default_rng([17091, place, number])), label))
    observations.sort(key=lambda observation: observation[0].start_s)
    names = [f"sim-{number:03}" for number in range(len(observations))]
    about = pd.DataFrame({"name": names, "label": [label for _, label in observations], "group": names})
    return mcrab_dataset([stretch for stretch, _ in observations], about, settings)


def _intrinsic_rms(rate: float, rms: float) -> float:
    return float(np.sqrt(max(rms**2 - 1 / (rate * _COURT_BIN_S), 0)))


def observe(label: str, random: np.random.Generator) -> Stretch:
    """One detector's counts a second, without background. Time is the MJD in seconds."""
    each = CLASSES[label]
    per_bin = round(FINEST_BIN_S / STEP_S)
    steps = random.integers(*_DURATIONS_S) // 64 * 64 * round(1 / STEP_S)
    shape = pattern(label, int(steps), random).reshape(-1, per_bin).mean(axis=1)
    shape = (shape - shape.mean()) / shape.reshape(-1, round(_COURT_BIN_S / FINEST_BIN_S)).mean(axis=1).std()
    rate, rms = (mean + spread * random.normal() for mean, spread in (each.rate, each.rms))
    # A curve whose pattern is lost in the counting noise would not have been given this class.
    intrinsic = max(_intrinsic_rms(rate, rms), _WEAKEST_PATTERN * _intrinsic_rms(each.rate[0], each.rms[0]))
    relative = (1 + intrinsic * shape).clip(0.15)
    hard = random.normal(each.hard_share, _HARD_SHARE_SPREAD) * relative ** random.normal(
        each.hardens_when_bright, 0.05
    )
    counts = random.poisson(rate * FINEST_BIN_S * relative * np.stack([1 - hard, hard]))
    mjd = random.uniform(*each.epochs_mjd[random.integers(len(each.epochs_mjd))])
    return Stretch(round(mjd * 86400), FINEST_BIN_S, counts / FINEST_BIN_S)
