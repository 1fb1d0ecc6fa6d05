"""An outburst of IGR J17091-3624: observations in Court's nine classes, as Poisson counts in two bands."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft

from kevbench.dataset import Dataset
from kevbench.signal.arrays import FloatArray
from kevbench.signal.windows import Stretch
from kevbench.specs.base import Settings
from kevbench.tracks.variability.windowing import mcrab_dataset

FINEST_BIN_S = 0.125
_COURT_BIN_S = 0.5
_DURATIONS_S = (1600, 3400)

STEP_S = 1 / 32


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
    """Return the windows of simulated observations, with the classes as common as in the real outburst."""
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
    """Return one observation in one detector's counts a second. Its time is the MJD in seconds."""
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


def pattern(label: str, steps: int, random: np.random.Generator) -> FloatArray:
    """Return the class's noise-free shape in `steps` steps of `STEP_S`, at an arbitrary scale."""
    shapes = _Shapes(steps, random)
    uniform = random.uniform
    match label:
        case "I":
            return shapes.noise((0, uniform(4, 10), 1), (random.normal(5, 0.5), 1, 0.4), (0, 0.005, 0.12))
        case "II":
            return shapes.noise((0, 2, 1), (0, 0.005, 0.5))
        case "III":
            return shapes.flares(uniform(42, 80), 0.2, 0.16, 0.08) + shapes.noise((0, 0.3, 0.1))
        case "IV":
            return shapes.flares(uniform(25, 39), 0.12, 0.14, 0.04) + shapes.noise((0, 0.3, 0.05))
        case "V":
            period = uniform(20, 60)
            flares = shapes.flares(period, 0.35, 0.25, 0.06) + uniform(0.5, 1) * shapes.flares(
                period * 1.3, 0.5, 0.04, 0.03
            )
            return flares + shapes.noise((0, 0.3, 0.05), (random.normal(4, 0.4), 1.3, 0.06))
        case "VI":
            return shapes.outside_dips(5, 50, uniform(40, 90)) * (
                1 + shapes.noise((uniform(0.2, 1), 0.6, uniform(0.25, 0.5)))
            )
        case "VII":
            flares = shapes.flares(uniform(6, 12), 0.15, 0.12, 0.06, drift=0.2)
            return flares + shapes.noise((0, 0.1, 0.06), (random.normal(8, 0.8), 4, 0.06))
        case "VIII":
            flares = shapes.flares(float(np.clip(random.normal(3.4, 1), 1.5, 6)), 0.25, 0.25, 0.15)
            return shapes.outside_dips(5, 25, uniform(60, 200)) * (0.3 + flares) + shapes.noise(
                (random.normal(9, 0.9), 1.9, 0.06)
            )
        case _:
            return 2.5 * shapes.outside_dips(2, 10, uniform(400, 2000)) + shapes.noise(
                (uniform(0.2, 0.4), 0.4, 1), (0, 0.005, 0.12)
            )


class _Shapes:
    """Draws the random parts that the classes' patterns are made of."""

    def __init__(self, steps: int, random: np.random.Generator) -> None:
        self.time = STEP_S * np.arange(steps)
        self.random = random

    def noise(self, *lorentzians: tuple[float, float, float]) -> FloatArray:
        """Gaussian noise. Each component has a centre and a full width in Hz, and an rms."""
        frequencies = fft.rfftfreq(len(self.time), STEP_S)
        power = np.zeros(len(frequencies))
        for centre, width, rms in lorentzians:
            profile = 1 / (1 + (2 * (frequencies - centre) / width) ** 2)
            power += rms**2 * profile / profile.mean()
        amplitudes = self.random.normal(size=2 * len(frequencies)).view(complex) * np.sqrt(power / 2)
        return np.asarray(fft.irfft(amplitudes, norm="ortho"))

    def flares(
        self, period_s: float, jitter: float, rise: float, fall: float, drift: float = 0.05
    ) -> FloatArray:
        """Peaks near 1, with exponential sides whose lengths are shares of the period."""
        count = int(3 * self.time[-1] / period_s) + 4
        wander = drift * np.sin(
            np.arange(count) * 2 * np.pi * period_s / 600 + self.random.uniform(0, 2 * np.pi)
        )
        peaks = np.cumsum(period_s * np.exp(self.random.normal(wander, jitter)))
        peaks -= peaks[1] - self.random.uniform(0, peaks[1] - peaks[0])
        heights = np.exp(self.random.normal(0, 0.2, count))
        after = np.searchsorted(peaks, self.time, "right")
        falling = heights[after - 1] * np.exp((peaks[after - 1] - self.time) / (fall * period_s))
        return np.asarray(
            np.maximum(falling, heights[after] * np.exp((self.time - peaks[after]) / (rise * period_s)))
        )

    def outside_dips(self, shortest_s: float, longest_s: float, apart_s: float) -> FloatArray:
        """0 in a dip and 1 elsewhere."""
        count = int(3 * self.time[-1] / apart_s) + 4
        dips = np.exp(self.random.uniform(np.log(shortest_s), np.log(longest_s), count))
        edges = np.cumsum(np.column_stack([self.random.exponential(apart_s, count), dips]))
        return np.asarray(1 - np.searchsorted(edges, self.time) % 2, float)
