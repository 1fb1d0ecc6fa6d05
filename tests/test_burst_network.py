"""Bursts in two detectors: the physics, the task, its scores and its candidates."""

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import task_data
from scipy import fft
from sklearn.ensemble import HistGradientBoostingClassifier

import kevbench
from kevbench import InputError
from kevbench.estimators.coincidence import Coincidence
from kevbench.estimators.plain_trees import log_odds, plain_trees
from kevbench.signal.coherence import JointMaps
from kevbench.signal.detectors import arrivals, light_time_s
from kevbench.signal.strain_pairs import RATE, StrainPair, slid_spans
from kevbench.signal.waveforms import FAMILIES, merger_spectrum
from kevbench.store.digests import digest_of_data
from kevbench.tracks.bursts.network import tasks
from kevbench.tracks.bursts.network.scorer import NetworkScores, false_alarms_per_hour

START = 1_200_000_000
SMALL = {"injections": 25, "files": 5, "file_s": 40}
FLAT_GAINS = np.ones((2, 4097), np.float32)


def chirp(times):
    """A short rising tone of unit SNR at time 0, for white noise of `RATE` samples a second."""
    wave = np.exp(-((times / 0.03) ** 2)) * np.cos(2 * np.pi * (120 * times + 500 * times**2))
    return wave / np.sqrt(RATE * 0.03 * np.sqrt(np.pi / 2) / 2)


def white_pair(seconds, first=0.0, second=0.0):
    noise = np.random.default_rng(0).normal(size=(2, seconds * RATE))
    noise[0] += first
    noise[1] += second
    return StrainPair(("H1", "L1"), noise.astype(np.float32), FLAT_GAINS)


@pytest.mark.parametrize(
    ("detector", "plus", "cross", "delay_ms"),
    [
        ("H1", -0.4626, 0.1047, 0.2173),
        ("L1", 0.4364, -0.3948, 9.3832),
        ("V1", 0.1077, -0.1594, -3.7077),
        ("K1", -0.9033, -0.2565, -19.899),
        ("G1", 0.4537, 0.2558, -5.104),
    ],
)
def test_responses_and_delays_are_those_of_lalsuite(detector, plus, cross, delay_ms):
    """The figures are from ComputeDetAMResponse and TimeDelayFromEarthCenter."""
    delays, responses = arrivals([detector], *np.array([[0.5], [2.0], [0.7], [0.0]]))
    assert responses[0, 0] == pytest.approx(plus - 1j * cross, abs=0.005)
    assert 1000 * delays[0, 0] == pytest.approx(delay_ms, abs=0.002)


def test_the_merger_is_that_of_lalsuite():
    """The figures are from its IMRPhenomB. Second differences of the phase ignore the time of arrival."""
    amplitudes = np.abs(merger_spectrum(np.array([30.0, 60, 120, 240, 400, 600]), 30, 0.5, 0.3))
    assert amplitudes / amplitudes[0] == pytest.approx([1, 0.43789, 0.19077, 0.08288, 0.05101, 0.0348], 0.01)
    phases = np.unwrap(np.angle(merger_spectrum(np.arange(30, 430.1, 0.125), 30, 0.5, 0.3)))
    assert np.diff(phases[::800], 2) == pytest.approx([-104.65, -4.382, -1.461], abs=0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_injection_has_its_snr_and_lies_in_its_span_in_both_detectors(family):
    signal = tasks.white_signal(white_pair(8), family, 12.0, np.random.default_rng(1))
    spectra = fft.rfft(signal, norm="ortho")
    assert np.sqrt(2) * np.linalg.norm(spectra[:, 24 * 8 : 448 * 8 + 1]) == pytest.approx(12)
    assert np.linalg.norm(signal[:, 2 * RATE : 6 * RATE]) > 0.98 * np.linalg.norm(signal)
    if family in ("inspiral", "merger", "noise-burst"):
        lag = np.abs(fft.fftshift(fft.ifft(spectra[0] * spectra[1].conj(), 8 * RATE))).argmax() - 4 * RATE
        assert abs(lag) <= light_time_s(("H1", "L1")) * RATE + 1


@pytest.mark.parametrize("slide_s", [0, 6, 14])
def test_one_wave_is_coherent_at_any_slide_and_two_unlike_ones_are_not(slide_s):
    times = np.arange(18 * RATE) / RATE
    leftovers = []
    for direction in (1, -1):
        second = -40 * chirp(direction * (times - (5.007 + slide_s) % 18))
        maps = JointMaps(white_pair(18, 50 * chirp(times - 5), second))
        tiles = maps.tiles(slide_s, 12.0)
        found = maps.coherence(tiles, np.array([0]), slide_s)
        assert len(tiles) > 1
        leftovers.append(1 - found.evidence[0] / (found.first[0] + found.second[0]))
    assert leftovers[0] < 0.025
    assert leftovers[1] > 0.08


def test_a_coincidence_is_found_at_its_slide_and_span_alone():
    times = np.arange(16 * RATE) / RATE
    spans = slid_spans(white_pair(16, 20 * chirp(times - 13), 20 * chirp(times - 3)), 0, 16)
    search = Coincidence().fit(spans)
    loud = spans[np.isin(search.labels_, np.flatnonzero(search.cluster_scores_ > 50))]
    assert loud[["slide_s", "start_s"]].to_numpy().tolist() == [[6, 12]]
    assert sorted(set(spans["slide_s"])) == list(range(0, 16, 2))


def test_plain_trees_equal_scikit_learns():
    features = np.random.default_rng(0).normal(size=(300, 3)).round(1)
    trees = HistGradientBoostingClassifier(max_iter=8).fit(features, features[:, 0] * features[:, 2] > 0.2)
    np.testing.assert_array_equal(log_odds(plain_trees(trees), features), trees.decision_function(features))


def test_a_table_of_spans_is_known_by_its_strain():
    digests = [digest_of_data(slid_spans(white_pair(8, offset), 0, 8)) for offset in (0.0, 0.0, 1e-3)]
    assert digests[0] == digests[1] != digests[2]


def test_scores_on_a_case_worked_by_hand(tmp_path):
    """Two hours of slides allow one louder false alarm, so a signal must top the second loudest: 7."""
    rows = [("a", "slid", np.nan, 1800, statistic, 5) for statistic in (9, 6)]
    rows += [("b", "slid", np.nan, 1800, statistic, 5) for statistic in (7, np.nan)]
    rows += [("a", "merger", 10, 4, 8, 1), ("a", "merger", 10, 4, 7, 1), ("b", "ringdown", 20, 4, 30, 6)]
    rows += [("a", "event", np.nan, 2, 6.5, 1), ("b", "event", np.nan, 2, 10, 1)]
    rows += [("b", "unshifted", np.nan, 4, 50, 1)]
    truth = pd.DataFrame(
        rows, columns=["group", "family", "snr", "seconds", "statistic", "control_statistic"]
    )
    scorer = NetworkScores(truth[["statistic"]].assign(cluster=truth["statistic"].notna() - 1), truth)
    expected = {"efficiency": 2 / 3, "efficiency/merger": 0.5, "events_found": 1, "sensitive_volume": 9}
    assert {name: scorer.overall[name] for name in expected} == pytest.approx(expected)
    assert scorer.overall["volume_fraction"] == pytest.approx(9 / 17)
    # With file a twice, its loudest false alarm counts twice and is the threshold.
    assert scorer.weighted(np.array([[2.0, 0], [0, 2]]))["efficiency"].tolist() == [0, 1]
    artifacts = scorer.artifacts("title")
    assert artifacts["events.csv"].to_numpy().tolist() == [["b", 10, 0.5, True], ["a", 6.5, 1.5, False]]
    at_one = artifacts["efficiency.csv"].query("false_alarms_per_hour == 1").iloc[0]
    assert at_one[["efficiency", "events_found", "unshifted_false_alarms"]].tolist() == [2 / 3, 1, 1]
    artifacts["efficiency.png"].savefig(tmp_path / "efficiency.png")


def test_noise_gets_a_rate_just_as_often_as_the_rate_says():
    random = np.random.default_rng(0)
    rates = [
        false_alarms_per_hour(random.normal(size=100), random.normal(size=100), 3600) for _ in range(900)
    ]
    assert np.mean(np.sum(np.array(rates) <= 2, axis=1)) == pytest.approx(2, abs=0.2)


def test_the_controls_sensitive_volume_is_one():
    data = task_data("bursts-network-sim", **SMALL)
    control = Coincidence().fit(data.inputs)
    statistics = np.append(control.cluster_scores_, np.nan)[control.labels_]
    scorer = NetworkScores(pd.DataFrame({"cluster": control.labels_, "statistic": statistics}), data.samples)
    assert scorer.overall["sensitive_volume"] == 1
    assert "events_found" not in scorer.overall


def write_spectra(path, letters="HL", event_s=16.0, tgps=START + 16.0, snr=14):
    """32 s with a chirp in the first and the last detector."""
    times = np.arange(32 * RATE) / RATE
    white = np.random.default_rng(2).normal(size=(len(letters), len(times)))
    white[0] += snr * chirp(times - event_s)
    white[-1] -= snr * chirp(times - event_s - 0.004)
    frequencies = fft.rfftfreq(len(times), 1 / RATE)
    filters = np.tile(1e23 / (1 + frequencies / 200), (len(letters), 1))
    spectra = fft.rfft(white) / np.sqrt(2 * RATE) / filters
    names = {"frequencies": frequencies, "detector_names": letters, "tgps": tgps, "tcoarse": event_s}
    np.savez(path, strain=spectra, wht_filter=filters, **names)
    return path


@pytest.mark.parametrize("event_s", [16.0, 29.0])
def test_a_real_event_is_in_its_own_span_and_no_other_sample(event_s, tmp_path):
    files = {"GW1": write_spectra(tmp_path / "a.npz", "HVL", event_s, snr=200)}
    dataset = tasks.real({"injections": 1}, files)
    is_event = dataset.truth["family"] == "event"
    assert dataset.truth["control_statistic"][is_event].item() > 5000
    assert not dataset.metadata["for_tuning"][is_event].item()
    for pair in dataset.inputs["pair"][~is_event].unique():
        assert np.vstack(pair.tiles)[:, 3].max() < 1000
    assert dataset.truth.query("family == 'slid'")["seconds"].sum() == 22 * 10


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    kevbench.fit("bursts-network-sim", folder, settings=SMALL, trials=0)
    return folder


def write_strain(path, seconds, signals=(), start=START, rate=RATE, detector=None, gap=None):
    """White noise with a chirp at each of `signals`, which are pairs of a time from `START` and an SNR."""
    times = start - START + np.arange(seconds * rate) / rate
    samples = np.random.default_rng(list(path.name.encode())).normal(size=len(times))
    for time, snr in signals:
        samples += snr * np.sqrt(RATE / rate) * chirp(times - time)
    if gap:
        samples[(gap[0] <= times) & (times < gap[1])] = np.nan
    with h5py.File(path, "w") as file:
        file.create_dataset("strain/Strain", data=1e-21 * samples).attrs.update(
            Xstart=start, Xspacing=1 / rate
        )
        if detector:
            file["meta/Detector"] = detector
    return path


def test_a_wave_outranks_a_louder_glitch_in_files_that_differ_in_rate_start_and_gaps(model, tmp_path):
    first = write_strain(
        tmp_path / "a.h5", 50, [(12.3, 60), (22.5, 10), (34.5, 30)], detector="H1", gap=(33, 34)
    )
    second = write_strain(tmp_path / "L-L1_X_V1.h5", 50, [(22.506, -10), (34.5, -30)], START + 5.4003, 2000)
    found = kevbench.predict(model, [second, first])
    table = found.table
    assert table["time"][0] - START == pytest.approx(22.5, abs=0.04)
    assert table[["tile_snr_H1", "tile_snr_L1"]].iloc[0].tolist() == pytest.approx([9, 9], abs=2.5)
    assert not table["time"].between(START + 31, START + 36).any()
    # The good seconds are 27 and 15, less 4 each for the edges. They have 10 and 4 slides.
    assert table["false_alarms_per_hour"][0] == pytest.approx(3600 / (23 * 10 + 11 * 4))
    for words in ("Left out 2 s that are NaN in H1", "13.1 false alarms an hour or fewer", "not detections"):
        assert words in " ".join(found.notes)


def test_other_detectors_have_their_own_delays_and_a_block_border_hides_nothing(model, tmp_path):
    first = write_strain(tmp_path / "a.h5", 104, [(52.0, 14)])
    second = write_strain(tmp_path / "b.h5", 104, [(52.024, 14)])
    far = kevbench.predict(model, [first, second], settings={"detectors": "H1,V1"}).table
    near = kevbench.predict(model, [first, second], settings={"detectors": "V1,G1"}).table
    assert far["time"][0] - START == pytest.approx(52, abs=0.04)
    assert far["time"].between(START + 51.9, START + 52.1).sum() == 1
    assert far["statistic"][0] > near["statistic"][0]


def test_spectra_hold_both_detectors_in_one_file(model, tmp_path):
    found = kevbench.predict(model, write_spectra(tmp_path / "a.npz", "HVL"))
    assert found.table["time"][0] - START == pytest.approx(16, abs=0.04)
    assert found.notes[0] == "Searched 24 s of the 32 s that H1 and L1 share."


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        ({"start": START + 20}, {}, r"H1.h5 \(GPS 1200000000 to 1200000020\) and .*b.h5 .* do not overlap"),
        ({"start": START + 12}, {}, "needs 12 s without a gap in either, and they have 8 s"),
        ({"gap": (0, 20)}, {}, "Left out 20 s that are NaN in L1"),
        ({"rate": 512}, {}, "b.h5 has 512 samples a second"),
        ({"detector": "H1"}, {}, "Give two different detectors"),
        ({"detector": None}, {}, "an unnamed detector in .*b.h5"),
        ({}, {"detectors": "H1,X1"}, "must be two of H1, L1, V1, K1, G1"),
        ({}, {"detectors": "H1,V1"}, "not one each of H1 and V1"),
        (None, {}, "H1.h5 has one"),
    ],
)
def test_unusable_pairs_are_refused_by_name(second, settings, message, model, tmp_path):
    paths = [write_strain(tmp_path / "H1.h5", 20)]
    if second is not None:
        paths.append(write_strain(tmp_path / "b.h5", 20, **{"detector": "L1"} | second))
    with pytest.raises(InputError, match=message):
        kevbench.predict(model, paths, settings=settings)


def test_damaged_spectra_are_refused_by_name(model, tmp_path):
    path = write_spectra(tmp_path / "a.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"a\.npz: it cannot be read"):
        kevbench.predict(model, path)
    np.savez(path, strain=np.zeros(3))
    with pytest.raises(InputError, match="lacks the arrays wht_filter"):
        kevbench.predict(model, path)
