"""Test signals of four families, each drawn at random and of no particular amplitude."""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.signal import windows

from kevbench.signal.arrays import FloatArray

_SOLAR_MASS_S = 4.925491e-6
_STAR_MASS, _INSPIRAL_S = 1.4, 4.0
_FREQUENCIES_HZ = (70, 700)


def inspiral(rate: int, random: np.random.Generator) -> FloatArray:
    """The last seconds of two neutron stars, at leading order, up to the innermost stable orbit."""
    chirp_s = _STAR_MASS * 2**-0.2 * _SOLAR_MASS_S
    last_hz = 1 / (6**1.5 * np.pi * 2 * _STAR_MASS * _SOLAR_MASS_S)
    last_s = 5 * chirp_s * (8 * np.pi * chirp_s * last_hz) ** (-8 / 3)
    left = (np.arange(_INSPIRAL_S * rate, 0, -1) / rate + last_s) / (5 * chirp_s)
    onset = np.sin(np.pi / 2 * np.minimum(np.arange(len(left)) / (0.1 * rate), 1)) ** 2
    return np.asarray(onset * left**-0.25 * np.cos(random.uniform(0, 2 * np.pi) - 2 * left**0.625))


def noise_burst(rate: int, random: np.random.Generator) -> FloatArray:
    """Return a short burst of band-limited noise at this sampling `rate`, drawn from `random`."""
    low, width, size = random.uniform(70, 400), random.uniform(50, 200), int(rate * random.uniform(0.1, 0.5))
    frequencies = fft.rfftfreq(rate, 1 / rate)
    noise = fft.irfft(
        fft.rfft(random.normal(size=rate)) * (np.abs(frequencies - low - width / 2) <= width / 2)
    )
    return np.asarray(noise[:size] * windows.tukey(size, 0.25))


def sine_gaussian(rate: int, random: np.random.Generator, qs: tuple[float, float] = (5, 40)) -> FloatArray:
    """Return a sine-Gaussian at this sampling `rate`, with a Q between `qs`, drawn from `random`."""
    frequency = random.uniform(*_FREQUENCIES_HZ)
    width_s = random.uniform(*qs) / (2 * np.pi * frequency)
    times = np.arange(-int(3 * width_s * rate), int(3 * width_s * rate) + 1) / rate
    return np.asarray(
        np.exp(-((times / width_s) ** 2)) * np.cos(2 * np.pi * (frequency * times + random.random()))
    )


def ringdown(rate: int, random: np.random.Generator) -> FloatArray:
    """Return a damped sinusoid at this sampling `rate`, drawn from `random`."""
    frequency = random.uniform(*_FREQUENCIES_HZ)
    decay_s = random.uniform(3, 20) / (np.pi * frequency)
    times = np.arange(int(6 * decay_s * rate)) / rate
    return np.asarray(np.exp(-times / decay_s) * np.sin(2 * np.pi * frequency * times))


FAMILIES: dict[str, Callable[[int, np.random.Generator], FloatArray]] = {
    "inspiral": inspiral,
    "noise-burst": noise_burst,
    "sine-gaussian": sine_gaussian,
    "ringdown": ringdown,
}
