import time

import numpy as np
import pytest
import torch

from kevbench.estimators.base import validation_splits
from kevbench.estimators.networks import NetworkClassifier
from kevbench.execution.resources import Meter

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def waves(count, seed, noise=1.0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % 2
    return np.sin(np.outer(0.3 + 0.5 * y, np.arange(64)) + random.uniform(0, 7, (count, 1))) + random.normal(
        0, noise, (count, 64)
    ), y


@pytest.mark.parametrize(("architecture", "has_fourier_branch"), [("cnn", False), ("cnn-fft", True)])
def test_it_learns_and_has_the_talks_layers(architecture, has_fourier_branch):
    network = NetworkClassifier(architecture, epochs=12, batch_size=32, random_state=0).fit(*waves(300, 0))
    assert network.score(*waves(200, 1)) > 0.9
    assert sum(weights.ndim == 3 for weights in network.weights_.values()) == 4
    assert any("fourier" in name for name in network.weights_) == has_fourier_branch


def test_training_in_stages_equals_one_run_and_leaves_global_state_alone():
    X, y = waves(100, 0)
    before = torch.get_rng_state()
    staged = NetworkClassifier(epochs=2, warm_start=True, random_state=0).fit(X, y)
    staged.predict(X)
    staged.set_params(epochs=5).fit(X, y)
    whole = NetworkClassifier(epochs=5, random_state=0).fit(X, y)
    assert staged.history_ == whole.history_
    np.testing.assert_array_equal(staged.predict_proba(X), whole.predict_proba(X))
    assert torch.equal(before, torch.get_rng_state())


def test_it_stops_early_and_keeps_its_best_epoch():
    X, y = waves(120, 0, noise=50)
    stopped = NetworkClassifier(epochs=200, patience=3, batch_size=16, random_state=0).fit(X, y)
    best = int(np.argmin(stopped.history_["validation_error"])) + 1
    assert len(stopped.history_["validation_loss"]) == best + 3 < 200
    shorter = NetworkClassifier(epochs=best, patience=3, batch_size=16, random_state=0).fit(X, y)
    np.testing.assert_array_equal(stopped.predict_proba(X), shorter.predict_proba(X))


@pytest.mark.parametrize("seed", range(8))
def test_validation_takes_whole_groups_and_never_a_whole_class(seed):
    groups = np.repeat(np.arange(13), 5)
    classes = np.where(groups == 12, 2, groups % 2)
    training, validation = validation_splits(classes, groups, 6, seed)[0]
    assert not set(groups[training]) & set(groups[validation])
    assert set(classes[training]) == {0, 1, 2}


def test_smoothing_caps_confidence_and_balance_favours_the_rare_class():
    X, y = waves(300, 0, noise=0.1)
    smoothed = NetworkClassifier(epochs=15, label_smoothing=0.4, random_state=0).fit(X, y)
    assert np.median(smoothed.predict_proba(X).max(axis=1)) == pytest.approx(0.8, abs=0.06)
    noise, rare = np.random.default_rng(0).normal(10, 1, (1200, 64)), np.arange(1200) % 10 == 0
    fitted = (NetworkClassifier(epochs=4, balance=b, random_state=0).fit(noise, rare) for b in (0, 1))
    plain, balanced = (network.predict_proba(noise)[:, 1].mean() for network in fitted)
    assert plain < 0.25 < 0.35 < balanced


@needs_gpu
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_a_captured_graph_trains_as_plain_steps_do(mixed_precision):
    options = {
        "epochs": 6,
        "batch_size": 32,
        "device": "cuda",
        "mixed_precision": mixed_precision,
        "random_state": 0,
    }
    plain, graphed = (
        NetworkClassifier("cnn-fft", cuda_graph=g, **options).fit(*waves(300, 0)) for g in (False, True)
    )
    assert graphed.history_["training_loss"] == pytest.approx(plain.history_["training_loss"], abs=0.02)
    assert graphed.score(*waves(200, 1)) > 0.9


@needs_gpu
def test_the_logged_gpu_time_leaves_out_waiting_for_the_host():
    X, y = waves(4000, 0)
    network, meter = NetworkClassifier(epochs=20, patience=20, device="cuda", random_state=0), Meter("cuda")
    network.fit(X, y)
    with meter.timing("fit_s"):
        network.fit(X, y)
        time.sleep(2)
    assert 0 < meter.costs["gpu_fit_s"] < meter.costs["fit_s"] - 2


@needs_gpu
def test_a_gpu_follows_the_cpus_course_and_repeats_itself():
    X, y = waves(300, 0)
    cpu, gpu, again = (
        NetworkClassifier(epochs=3, device=device, random_state=0).fit(X, y).history_["training_loss"]
        for device in ("cpu", "cuda", "cuda")
    )
    assert gpu == pytest.approx(cpu, abs=0.01)
    assert gpu == again


def test_a_step_has_no_operation_that_would_wait_for_the_host():
    network = NetworkClassifier("cnn-fft", epochs=1, warm_start=True, random_state=0).fit(*waves(100, 0))
    with torch.profiler.profile() as profile:
        network._trainer._step(torch.arange(32))
    operations = {event.name for event in profile.events()}
    assert "aten::convolution" in operations
    assert not operations & {"aten::masked_select", "aten::nonzero"}
