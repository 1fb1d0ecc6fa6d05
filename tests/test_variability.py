"""The variability track: its simulator, its tasks and `predict` on light curves."""

import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from helpers import task_data
from scipy import signal

import kevbench
from kevbench import InputError
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.tuning import tune
from kevbench.specs.catalogue import find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec
from kevbench.tracks.variability import grs1915
from kevbench.tracks.variability.simulator import observe

# From J. Court's thesis: the lower and upper quartile in counts/s, and the rms, in bins of 0.5 s.
COURT = {
    "I": ((84, 108), (106, 132), (0.13, 0.19)),
    "II": ((43, 57), (59, 71), (0.15, 0.23)),
    "III": ((64, 84), (80, 110), (0.17, 0.23)),
    "IV": ((63, 81), (92, 122), (0.27, 0.37)),
    "V": ((49, 67), (88, 134), (0.44, 0.54)),
    "VI": ((64, 98), (111, 155), (0.29, 0.47)),
    "VII": ((65, 79), (128, 140), (0.45, 0.57)),
    "VIII": ((62, 88), (142, 178), (0.42, 0.52)),
    "IX": ((87, 111), (114, 144), (0.16, 0.24)),
}


def simulated(label, bin_s, count=20):
    return [
        observe(label, np.random.default_rng(seed)).rebinned(bin_s).rates.sum(axis=0) for seed in range(count)
    ]


@pytest.mark.parametrize("label", COURT)
def test_the_simulator_keeps_to_courts_table(label):
    measured = np.array(
        [[*np.percentile(rates, [25, 75]), rates.std() / rates.mean()] for rates in simulated(label, 0.5)]
    )
    for values, (low, high) in zip(measured.T, COURT[label], strict=True):
        assert low <= values.mean() <= high
        assert values.std() > (high - low) / 8


@pytest.mark.parametrize(
    ("label", "low", "high"),
    [("III", 42, 80), ("IV", 25, 39), ("VII", 6, 12), ("VIII", 2.4, 4.4), ("IX", 2.5, 5)],
)
def test_the_simulated_periods_are_courts(label, low, high):
    spectra = [signal.welch(rates, 2, nperseg=round(16 * high)) for rates in simulated(label, 0.5)]
    assert low <= np.median([1 / frequency[4:][power[4:].argmax()] for frequency, power in spectra]) <= high


def test_the_simulated_task_has_the_talks_windows_of_poisson_counts():
    data = task_data("variability-sim", observations=27)
    values = np.asarray(data.inputs)
    assert values.shape[1:] == (2, 64)
    counts = values * 16 * 2500 / 1000
    np.testing.assert_allclose(counts, counts.round(), atol=0.01)
    assert set(data.samples["label"]) == set(COURT)
    assert list(data.samples["label"].iloc[[0, -1]]) == ["I", "IX"]


def test_no_real_window_shares_a_bin_with_another_fold(mirror, tmp_path):
    data = task_data("variability-grs1915")
    windows = data.samples.assign(start=data.inputs.starts).sort_values("start")
    assert (windows["start"].diff()[windows["fold"].diff().ne(0)].dropna() >= data.inputs.length).all()
    assert (data.inputs.length, set(windows.groupby("fold")["label"].nunique())) == (256, {12})
    kevbench.run(tasks="variability-grs1915", methods="brightness", out=tmp_path)
    assert "variability-grs1915 (same observation)" in (tmp_path / "leaderboard.md").read_text()
    scores = pd.read_csv(tmp_path / "scores.csv").set_index(["method", "metric"])["value"]
    assert scores["brightness", "balanced_accuracy"] == pytest.approx(0.86, abs=0.04)
    assert scores["brightness", "caveat/same observation"] == 1


@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_the_archive_loader(packing, tmp_path):
    (tmp_path / "classified_lcs").mkdir()
    for number, (label, start) in enumerate([("delta", 1e8), ("delta", 1e8 + 5000), ("rho", 2e8)]):
        time = start + 0.125 * np.r_[0:300, 400:700]
        columns = np.column_stack([time, *np.full((4, 600), [[1300], [500], [540], [260]])])
        header = f"class: {label}\ntime total low mid high"
        np.savetxt(
            tmp_path / f"classified_lcs/grs1915_lc{number}.txt", columns, delimiter="\t", header=header
        )
    packed = shutil.move(
        shutil.make_archive(tmp_path / "a", packing, tmp_path, "classified_lcs"), tmp_path / "download"
    )
    settings = find(TaskSpec, "variability-grs1915-full").resolve({"window_s": 32, "stride_s": 32})
    dataset = grs1915.archive(settings, {"archive": packed})
    assert list(dataset.truth["label"]) == ["delta"] * 4 + ["rho"] * 2
    assert list(dataset.metadata["group"]) == ["grs1915_lc0"] * 4 + ["grs1915_lc2"] * 2
    np.testing.assert_allclose(np.asarray(dataset.inputs).mean(axis=(0, 2)), [80, 20], rtol=1e-5)


def test_a_network_is_pruned_by_epoch(tmp_path):
    spec = (ROOT / "methods/cnn.toml").read_text().replace("epochs = 300", "epochs = 4")
    (tmp_path / "short.toml").write_text(spec.replace("[4, 8, 16, 40]", "[1, 2, 4]"))
    data, method = task_data("variability-sim", observations=40), find(MethodSpec, tmp_path / "short.toml")
    _, trials = tune(
        data.task, EstimatorFactory(method, "variability", 0, "cpu"), data.whole(method), True, 8
    )
    assert {trial.state for trial in trials} == {"complete", "pruned"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    kevbench.fit(
        "variability-sim", folder, settings={"observations": 60, "bin_s": 1, "window_s": 256, "stride_s": 256}
    )
    return folder


def write_curve(path, labels, bin_s=0.5, scale=1, background=0):
    parts = [
        observe(label, np.random.default_rng(5)).rebinned(bin_s).rates.sum(axis=0)[: round(1024 / bin_s)]
        for label in labels
    ]
    time = np.concatenate([5000 * n + bin_s * np.arange(len(part)) for n, part in enumerate(parts)])
    pd.DataFrame({"time": time, "rate": scale * np.concatenate(parts) + background}).to_csv(path, index=False)
    return path


def test_windows_slide_over_many_curves_and_the_timeline_is_drawn(model, tmp_path):
    files = write_curve(tmp_path / "a.csv", ["II", "IV"]), write_curve(tmp_path / "b.csv", ["VIII"])
    kevbench.predict(model, files, tmp_path / "out.csv", settings={"crab_rate": 2500})
    table = pd.read_csv(tmp_path / "out.csv")
    assert (table["label"] == np.repeat(["II", "IV", "VIII"], 4)).mean() > 0.8
    assert list(table["t_start"][3:6]) == [768, 5000, 5256]
    assert set(table["t_stop"] - table["t_start"]) == {256}
    assert (tmp_path / "out-timeline.png").is_file()


def test_another_instruments_rate_is_scaled_to_mcrab(model, tmp_path):
    plain = kevbench.predict(
        model, write_curve(tmp_path / "a.csv", ["IV"]), settings={"crab_rate": 2500}
    ).table
    other = write_curve(tmp_path / "b.csv", ["IV"], scale=4, background=30)
    scaled = kevbench.predict(model, other, settings={"crab_rate": 10000, "background": 30}).table
    pd.testing.assert_frame_equal(plain, scaled, atol=0.01)
    huge = write_curve(tmp_path / "c.csv", ["IV"], scale=1e45)
    pd.testing.assert_frame_equal(plain, kevbench.predict(model, huge, settings={"crab_rate": 2.5e48}).table)


def test_the_brightness_scale_is_asked_for_unless_the_file_states_it(model, tmp_path):
    path = write_curve(tmp_path / "a.csv", ["IV"], scale=0.4)
    with pytest.raises(InputError, match=r"--set crab_rate=RATE.*2500"):
        kevbench.predict(model, path)
    expected = kevbench.predict(model, path, settings={"crab_rate": 1000}).table
    path.write_text(path.read_text().replace("rate", "rate (mCrab)"))
    pd.testing.assert_frame_equal(kevbench.predict(model, path).table, expected)


def test_a_real_curve_with_coarse_bins_is_refused_for_them(mirror, model):
    with pytest.raises(InputError, match="bins of 100 s are coarser"):
        kevbench.predict(model, next(mirror.rglob("PN_*raw.lc")))


def test_a_short_or_a_coarse_curve_is_refused_by_name(model, tmp_path):
    with pytest.raises(InputError, match=r"coarse\.csv: its bins of 4 s are coarser than the 1 s"):
        kevbench.predict(model, write_curve(tmp_path / "coarse.csv", ["I"], bin_s=4))
    pd.DataFrame({"time": np.r_[0:200, 300:550], "rate": np.arange(450)}).to_csv(
        tmp_path / "short.csv", index=False
    )
    with pytest.raises(
        InputError,
        match=r"short\.csv: its longest unbroken stretch, 250 s, is shorter than a window of 256 s",
    ):
        kevbench.predict(model, tmp_path / "short.csv")
