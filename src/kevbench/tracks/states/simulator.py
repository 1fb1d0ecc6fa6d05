"""Simulated black-hole outbursts, seen by pointed telescopes or by an all-sky monitor."""

from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from kevbench.dataset import Dataset
from kevbench.specs.base import Settings
from kevbench.tracks.states.maxi import DETECTION_SIGMA, Band, observations
from kevbench.tracks.states.outbursts import features, outburst_dataset


class State(NamedTuple):
    """How one state is simulated. Its duration in days is drawn from a range."""

    days: tuple[float, float]
    softness: tuple[float, float]
    """At its start and its end: 0 is the hardest spectrum and 1 the softest."""
    final_log_flux: tuple[float, float]
    """The range of the flux at its end, in dex from the top of the hard branch."""
    qpo_chances: dict[str, float]


STATES = {
    "hard-rise": State((8, 70), (0.0, 0.14), (0.0, 0.0), {"C": 0.95}),
    "hims-rise": State((5, 25), (0.2, 0.58), (0.0, 0.25), {"C": 1.0}),
    "sims-rise": State((5, 40), (0.64, 0.8), (0.05, 0.4), {"A": 0.02, "B": 0.15}),
    "soft": State((40, 160), (0.88, 0.9), (-1.1, -0.6), {}),
    "sims-decay": State((5, 20), (0.8, 0.64), (-1.25, -1.1), {"B": 0.05}),
    "hims-decay": State((6, 22), (0.58, 0.2), (-1.45, -1.25), {"C": 1.0}),
    "hard-decay": State((15, 60), (0.12, 0.0), (-2.3, -1.8), {"C": 0.1}),
}
_CANONICAL = tuple(STATES)
COURSES = {
    "canonical": _CANONICAL,
    "no-sims-decay": tuple(state for state in STATES if state != "sims-decay"),
    "hims-return": (*_CANONICAL[:3], *_CANONICAL[1:]),
    "failed": ("hard-rise", "hims-rise", "hard-decay"),
}
_COURSE_ORDER = ("canonical", "no-sims-decay", "canonical", "hims-return", "canonical", "failed", "canonical")
_STEP_DAYS = 0.25


def build(settings: Settings, files: dict[str, Path]) -> Dataset:
    """Build `states-sim`, with as many outbursts as the setting asks for. It needs no files."""
    courses = islice(cycle(_COURSE_ORDER), int(settings["outbursts"]))
    outbursts = {
        f"sim-{number:02}-{course}": simulate(course, number % 3 == 2, np.random.default_rng([2021, number]))
        for number, course in enumerate(courses)
    }
    return outburst_dataset(outbursts, settings, features)


def simulate(course: str, by_monitor: bool, random: np.random.Generator) -> pd.DataFrame:
    """Return one outburst's observations. A monitor looks daily, with large errors and no spectra or QPOs."""
    track = _true_track(COURSES[course], random)
    seen = track.iloc[_visits(track, by_monitor, random)].reset_index(drop=True)
    table = _photometry(seen, 10 ** random.uniform(-2.8, -2.1) if by_monitor else 1e-4, random)
    if by_monitor:
        table["instrument"] = "monitor"
    else:
        table = table.join(_fitted_parameters(seen, random))
    return table.assign(label=seen["label"])[table["flux"] > DETECTION_SIGMA * table["flux_err"]]


def _true_track(course: tuple[str, ...], random: np.random.Generator) -> pd.DataFrame:
    pieces = []
    log_flux = random.uniform(-1.6, -0.7)
    for name in course:
        state = STATES[name]
        steps = round(np.exp(random.uniform(*np.log(state.days))) / _STEP_DAYS)
        phase = np.linspace(0, 1, steps)
        start, stop = state.softness + random.normal(0, 0.025, 2)
        final = random.uniform(*state.final_log_flux)
        # The rise, and the fading in the soft state, are fast at first. That state is softest midway.
        progress = 1 - (1 - phase) ** 3 if name in ("hard-rise", "soft") else phase
        softness = start + (stop - start) * phase + (name == "soft") * 0.1 * np.sin(np.pi * phase)
        pieces.append(
            pd.DataFrame(
                {"label": name, "softness": softness, "log_flux": log_flux + (final - log_flux) * progress}
            )
        )
        log_flux = final
    track = pd.concat(pieces, ignore_index=True)
    # Hardness wanders most where the disk dominates, which is why SIMS and the soft state are confused.
    wander = (0.015 + 0.04 * track["softness"]) * _red_noise(len(track), 3, random)
    return track.assign(
        mjd=random.integers(51000, 60000) + _STEP_DAYS * track.index,
        softness=track["softness"] + wander,
        log_flux=track["log_flux"] + 0.05 * _red_noise(len(track), 8, random),
    )


def _red_noise(steps: int, memory_days: float, random: np.random.Generator) -> np.ndarray:
    kept = np.exp(-_STEP_DAYS / memory_days)
    return np.asarray(lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=steps)))


def _visits(track: pd.DataFrame, by_monitor: bool, random: np.random.Generator) -> np.ndarray:
    if by_monitor:
        visited = (track.index % round(1 / _STEP_DAYS) == 0) & (random.random(len(track)) < 0.9)
    else:
        # Observers look more often while the source is changing, so short states get their share of visits.
        days_in_state = _STEP_DAYS * track.groupby("label")["label"].transform("size")
        per_day = random.uniform(3, 7) * days_in_state**-0.75
        visited = random.random(len(track)) < per_day * _STEP_DAYS
    for start in random.choice(track["mjd"], random.integers(1, 4)):
        visited &= ~track["mjd"].between(start, start + random.uniform(4, 25)).to_numpy()
    return np.flatnonzero(visited)


def _photometry(seen: pd.DataFrame, background: float, random: np.random.Generator) -> pd.DataFrame:
    hardest = random.uniform(0.8, 1.8)
    softest = hardest * random.uniform(0.05, 0.25)
    # Between a linear and a logarithmic fall, since that depends on the bands and the absorption.
    power = random.uniform(0.2, 1)
    hardness = (hardest**power + (softest**power - hardest**power) * seen["softness"]).clip(lower=1e-3) ** (
        1 / power
    )
    flux = 10 ** seen["log_flux"]
    exposure = np.exp(random.normal(0, 0.4, len(seen)))
    bands = []
    for true in (flux / (1 + hardness), flux * hardness / (1 + hardness)):
        error = np.sqrt(background**2 + 0.05 * background * true + (0.01 * true) ** 2) / np.sqrt(exposure)
        bands.append(Band(true + error * random.normal(size=len(seen)), error))
    soft, hard = bands
    total = soft.plus(hard)
    return observations(seen["mjd"], total, soft, hard)[soft.flux > 0]


def _fitted_parameters(seen: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    count = len(seen)
    index = (
        1.45
        + random.uniform(1.0, 1.5) * seen["softness"]
        + random.normal(0, 0.04 + 0.15 * seen["softness"].clip(0))
    )
    # A disk's temperature goes as the fourth root of its flux, and cannot be fitted in the hardest spectra.
    disk_flux = 10 ** seen["log_flux"] * seen["softness"].clip(0.01)
    temperature = random.uniform(1.05, 1.4) * disk_flux**0.25 + random.normal(0, 0.04, count)
    has_disk = (seen["softness"] > 0.2) & (random.random() < 0.7)
    chances = [
        {"none": 1 - sum(STATES[s].qpo_chances.values()), **STATES[s].qpo_chances} for s in seen["label"]
    ]
    second_telescope_share = random.choice([0, 0, 0.06])
    return pd.DataFrame(
        {
            "photon_index": index.where(random.random(count) < 0.95),
            "disk_temperature": temperature.where(has_disk & (random.random(count) < 0.95)),
            "qpo": [str(random.choice(list(chance), p=list(chance.values()))) for chance in chances],
            "instrument": np.where(random.random(count) < second_telescope_share, "pointed-2", "pointed-1"),
        }
    )
