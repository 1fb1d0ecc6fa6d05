"""Photon lists like NuSTAR's, of active galaxies' black holes and of pulsars, three to one."""

from pathlib import Path

import numpy as np
from scipy import fft

from kevbench.dataset import Dataset
from kevbench.signal.arrays import FloatArray
from kevbench.signal.events import Events
from kevbench.specs.base import Settings
from kevbench.tracks.compact.photons import Observation, observations_dataset
from kevbench.tracks.recordings import binning_of

_ORBIT_S = 5800
_VISIBLE_S = (2200, 3400)
_ORBITS = 2
_BAND_KEV = np.arange(3, 79, 0.04)
_AREA = np.exp(-_BAND_KEV / 22)
_BACKGROUND_RATE = (0.5, 0.9)
_BACKGROUND_INDEX = 0.6
# Both classes draw from one range of distances, but pulsars are brighter on the whole, as in the paper.
_MEDIAN_RATE = {"black-hole": 1.2, "pulsar": 1.8}
_RATE_SPREAD_DEX = 0.35
_PERIODS_S = (0.003, 600)


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Return the windows of one simulated observation of each object."""
    binning = binning_of(settings)
    observations = []
    for number in range(int(settings["objects"])):
        name = f"sim-{number:03}"
        label = "pulsar" if number % 4 == 3 else "black-hole"
        events = observe(label, np.random.default_rng([2012, number]))
        stretches = events.binned(binning.bin_s, binning.weight == "energy", binning.bands)
        observations.append(Observation(name, label, name, stretches))
    return observations_dataset(observations, settings)


def observe(label: str, random: np.random.Generator) -> Events:
    """Return one observation of a new object of the class `label`."""
    is_pulsar = label == "pulsar"
    span = _ORBIT_S * _ORBITS
    starts = _ORBIT_S * np.arange(_ORBITS, dtype=float)
    good_times = np.column_stack([starts, starts + random.uniform(*_VISIBLE_S, _ORBITS)])
    rate = _MEDIAN_RATE[label] * 10 ** random.normal(0, _RATE_SPREAD_DEX)
    if is_pulsar:
        noise = _red_noise(span, random.uniform(0.8, 1.5), random.uniform(0.1, 0.4), random)
        spectrum = _BAND_KEV ** -random.normal(1.2, 0.3) * np.exp(-_BAND_KEV / random.uniform(10, 40))
    else:
        noise = _red_noise(span, random.uniform(1.5, 2.5), random.uniform(0.03, 0.25), random)
        spectrum = _BAND_KEV ** -random.normal(1.75, 0.2)
    pulsed = random.uniform(0.15, 0.7) if is_pulsar else 0.0
    period = np.exp(random.uniform(*np.log(_PERIODS_S)))
    # Photons are drawn at the peak of the pulse and then thinned, which is exact for any period.
    source = _arrivals(rate * noise * (1 + pulsed), random)
    source = source[
        random.random(len(source)) * (1 + pulsed) < 1 + pulsed * np.cos(2 * np.pi * source / period)
    ]
    background = _arrivals(np.full(span, random.uniform(*_BACKGROUND_RATE)), random)
    energies = [
        random.choice(_BAND_KEV, len(times), p=shape * _AREA / (shape @ _AREA))
        for times, shape in ((source, spectrum), (background, _BAND_KEV**-_BACKGROUND_INDEX))
    ]
    return Events(np.r_[source, background], np.concatenate(energies, dtype=np.float32), good_times)


def _red_noise(seconds: int, slope: float, rms: float, random: np.random.Generator) -> FloatArray:
    """Log-normal with a mean of 1, and power that falls as the frequency to the power of minus `slope`."""
    amplitudes = np.r_[0, fft.rfftfreq(seconds)[1:] ** (-slope / 2)]
    wander = fft.irfft(amplitudes * (random.normal(size=(len(amplitudes), 2)) @ [1, 1j]), seconds)
    return np.asarray(np.exp(rms * wander / wander.std() - rms**2 / 2))


def _arrivals(rates: FloatArray, random: np.random.Generator) -> FloatArray:
    seconds = np.repeat(np.arange(len(rates)), random.poisson(rates))
    return np.asarray(seconds + random.random(len(seconds)))
