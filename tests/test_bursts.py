"""The bursts track: its files, its task, its scores and its candidates."""

import gzip
import os
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import task_data

import kevbench
from kevbench import InputError
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.protocol.learners import Clusterer
from kevbench.signal.waveforms import sine_gaussian
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec
from kevbench.tracks.bursts.injections import EVENTS_GPS, RATE, coloured_noise
from kevbench.tracks.bursts.scorer import BurstScores

START = 1_200_000_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    kevbench.fit("bursts-sim", folder, settings={"injections": 10, "background_s": 280}, trials=0)
    return folder


def strain_with_blips(seconds, times):
    random, signals = np.random.default_rng(0), np.zeros(seconds * RATE)
    for time in times:
        blip = sine_gaussian(RATE, random)
        signals[int(time * RATE) - len(blip) // 2 :][: len(blip)] = 20 * blip / np.linalg.norm(blip)
    return coloured_noise(seconds, random, signals)


def write_gwosc(path, samples, mask=None, rate=RATE):
    with h5py.File(path, "w") as file:
        file.create_dataset("strain/Strain", data=samples).attrs.update(Xstart=START, Xspacing=1 / rate)
        file["quality/simple/DQmask"] = np.full(len(samples) // rate, 7) if mask is None else mask
        file["quality/simple/DQShortnames"] = np.array([b"DATA", b"CBC_CAT3", b"BURST_CAT1"])
    return path


def loud_times(prediction):
    return sorted((prediction.table.query("statistic > 50")["time"] - START).round(1))


def test_signals_are_found_once_at_block_ends_and_never_in_gaps_or_bad_seconds(model, tmp_path):
    samples, mask = strain_with_blips(100, [10, 30, 50.5, 70, 85, 97]), np.full(100, 7)
    samples[69 * RATE + 5 : 71 * RATE], mask[50], mask[85] = np.nan, 3, 5
    found = kevbench.predict(model, write_gwosc(tmp_path / "a.hdf5", samples, mask))
    assert loud_times(found) == [10, 30, 85, 97]
    assert found.table["snr"][:4].tolist() == pytest.approx([20] * 4, rel=0.3)
    assert found.notes[1:3] == ["Left out 2 s that are NaN.", "Left out 1 s that are flagged as bad."]


def test_every_strain_format_gives_the_same_clusters(model, tmp_path):
    from gwpy.timeseries import TimeSeries

    samples = strain_with_blips(12, [6])
    for name in ("gwpy.hdf5", "gwpy.txt"):
        TimeSeries(samples, t0=START, sample_rate=RATE, name="H1:X").write(tmp_path / name)
    header = f"# Strain\r\n# This file has 4096 samples per second\r\n# starting GPS {START} duration 12\r\n"
    (tmp_path / "gwosc.txt.gz").write_bytes(
        gzip.compress((header + "\r\n".join(map(str, samples))).encode(), 1)
    )
    expected = kevbench.predict(model, write_gwosc(tmp_path / "a.hdf5", samples)).table
    pd.DataFrame({"time": START + np.arange(len(samples)) / RATE, "strain": samples}).to_csv(
        tmp_path / "a.csv", index=False
    )
    for name in ("gwpy.hdf5", "gwpy.txt", "gwosc.txt.gz", "a.csv"):
        pd.testing.assert_frame_equal(
            kevbench.predict(model, tmp_path / name).table, expected, atol=1e-3, rtol=0
        )


@pytest.mark.parametrize("count", [0, 3])
def test_triggers_come_from_hdf5_or_text_even_when_there_are_none(count, model, tmp_path):
    rows = [
        (START + 1.0, 100.0, 10.0, 9.0),
        (START + 1.001, 101.0, 10.0, 8.0),
        (START + 9.0, 300.0, 5.0, 30.0),
    ]
    table = pd.DataFrame(rows, columns=["time", "frequency", "q", "snr"])[:count]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["triggers"] = table.to_records(index=False)
    table.rename(columns={"time": "Peak time", "snr": "SNR"}).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    for name in ("a.h5", "a.csv"):
        found = kevbench.predict(model, tmp_path / name, tmp_path / "out.fits").table
        # Omicron's squared SNR is 2 Z - 2, and ours is 2 Z.
        expected = np.array([[9, np.sqrt(30**2 + 2), 1], [1, np.sqrt(9**2 + 2), 1]])[:count]
        np.testing.assert_allclose(found[["time", "snr", "tiles"]].to_numpy(float) - [START, 0, 0], expected)


def test_clustered_triggers_and_frame_files_are_named_for_what_they_are(model, tmp_path):
    tiles = pd.DataFrame({"time": [START + 1.0], "frequency": 100.0, "q": 10.0, "snr": 9.0})
    tiles = tiles.assign(tstart=START + 0.99, tend=START + 1.01, fstart=90.0, fend=110.0)
    clusters = tiles.assign(tend=START + 1.5, fend=400.0)
    with h5py.File(tmp_path / "both.h5", "w") as file:
        file["triggers"] = tiles.to_records(index=False)
        file["clusters"] = clusters.to_records(index=False)
    assert len(kevbench.predict(model, tmp_path / "both.h5").table) == 1
    clusters.to_csv(tmp_path / "clusters.csv", index=False)
    with pytest.raises(InputError, match="clusters already"):
        kevbench.predict(model, tmp_path / "clusters.csv")
    (tmp_path / "a.gwf").write_bytes(b"IGWD\0\x08" + bytes(range(256)))
    for use in (kevbench.inspect, lambda path: kevbench.predict(model, path)):
        with pytest.raises(InputError, match=r"frame \(GWF\) file"):
            use(tmp_path / "a.gwf")


def test_a_hardware_injection_is_no_candidate_unless_asked_for(model, tmp_path):
    path = write_gwosc(tmp_path / "a.hdf5", strain_with_blips(24, [5, 15.5]))
    with h5py.File(path, "a") as file:
        file["quality/injections/InjShortnames"] = np.array([b"NO_BURST_HW_INJ", b"NO_CW_HW_INJ"])
        file["quality/injections/Injmask"] = (np.arange(24) != 15).astype(int)
    assert loud_times(kevbench.predict(model, path)) == [5]
    assert loud_times(kevbench.predict(model, path, settings={"keep_injections": True})) == [5, 15.5]


@pytest.mark.parametrize(
    ("samples", "rate", "settings", "message"),
    [
        (np.arange(3.0 * RATE), RATE, {}, "too short"),
        (np.zeros(20 * RATE), RATE, {}, "all its strain is zero"),
        (np.full(20 * RATE, np.nan), RATE, {}, "all its strain is NaN"),
        (np.arange(20.0 * RATE), RATE, {"high_hz": 3000}, "Nyquist frequency of 2048 Hz"),
        (np.arange(20.0 * RATE), 1024, {}, "Nyquist frequency of 512 Hz. Set high_hz=322"),
    ],
)
def test_unusable_strain_is_refused_by_name(samples, rate, settings, message, model, tmp_path):
    with pytest.raises(InputError, match=message):
        kevbench.predict(model, write_gwosc(tmp_path / "a.hdf5", samples, rate=rate), settings=settings)


def test_gw150914_comes_first_in_livingston(model, mirror):
    found = kevbench.predict(model, next(mirror.rglob("L-L1*1126259446*")))
    assert found.table["time"][0] == pytest.approx(EVENTS_GPS["GW150914"], abs=0.1)


def test_scores_on_a_case_worked_by_hand():
    """100 s of background allow two false alarms, so the threshold is the third loudest: 7."""
    rows = [("a", "background", 0, "noise", cluster, energy) for cluster, energy in enumerate((9, 7, 6))]
    rows += [("b", "background", 0, "noise", 0, 20)]
    rows += [
        ("a", "inspiral", 1, "signal", 0, 4),
        ("a", "inspiral", 1, "noise", 0, 4),
        ("a", "inspiral", 1, "signal", -1, 4),
    ]
    rows += [("b", "inspiral", 2, "signal", 0, 7)]
    rows += [("b", "inspiral", 3, "signal", 0, 40), ("b", "inspiral", 3, "noise", 0, 41)]
    truth = pd.DataFrame(rows, columns=["group", "family", "number", "label", "cluster", "energy"])
    truth = truth.assign(episode=truth["group"] + truth["number"].astype(str), snr=4, seconds=50)
    scorer = BurstScores(truth[["cluster"]], truth)
    assert scorer.overall["efficiency"] == scorer.overall["efficiency/inspiral/4"] == pytest.approx(1 / 3)
    assert scorer.overall["f1"] == pytest.approx((1 / 2 + 1 + 2 / 3) / 3)
    assert scorer.overall["snr_fraction"] == pytest.approx(np.sqrt([16, 14, 162]).mean() / 4)
    # Without file a, one false alarm is allowed and there is only one, so the threshold falls away.
    assert scorer.weighted(np.array([[0.0, 1], [2, 0]]))["efficiency"].tolist() == [0.5, 1]


@pytest.fixture(scope="module")
def ligo(mirror):
    return task_data("bursts-ligo", injections=100)


def scorer_of(data, name):
    recipe = EstimatorFactory(
        find(MethodSpec, name).for_task(find(TaskSpec, "bursts-sim")), "bursts", 0, "cpu"
    )
    learner, part = recipe.learner(recipe.defaults), Part(data.inputs, data.samples[["episode"]])
    assert isinstance(learner, Clusterer)
    learner.fit(part)
    return BurstScores(learner.predict(part), data.samples)


def test_the_real_task_keeps_events_together_and_out_of_the_background(ligo):
    assert ligo.samples.groupby("fold")["group"].unique().map(len).tolist() == [2] * 5
    background = ligo.samples.query("family == 'background'")
    assert background.groupby("episode")["seconds"].first().sum() == pytest.approx(260)
    assert background["energy"].max() < 30
    assert set(background["label"]) == {"noise"}
    # An episode's length must not tell a method whether it holds a signal.
    assert set(ligo.samples["seconds"]) == set(background["seconds"])


def test_the_papers_example_and_the_recommended_methods_lead(ligo, tmp_path):
    loudest, dense, tracks = (scorer_of(ligo, name) for name in ("loudest-tile", "dbscan", "tile-tracks"))
    assert loudest.overall["snr_fraction/inspiral/48"] == pytest.approx(0.25, abs=0.04)
    assert dense.overall["snr_fraction/inspiral/48"] == pytest.approx(1, abs=0.15)
    assert loudest.overall["snr_fraction/sine-gaussian/8"] == pytest.approx(0.95, abs=0.08)
    assert tracks.overall["efficiency/inspiral/15"] > 0.8 > 0.6 > dense.overall["efficiency/inspiral/15"]
    for name in ("map.png", "efficiency.png"):
        tracks.artifacts("title")[name].savefig(tmp_path / name)


def test_samples_do_not_depend_on_the_processors_instructions(ligo):
    code = "import helpers; print(helpers.task_data('bursts-ligo', injections=100).digest)"
    plain = {
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "NEHALEM",
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT / "tests", env=os.environ | plain
    )
    assert printed.decode().strip() == ligo.digest
