"""A wrong call gives one clear message, exit status 2 and no traceback."""

import functools
import hashlib
import http.server
import socket
import subprocess
import sys
import threading

import pytest
import torch

import kevbench
from kevbench import InputError
from kevbench.io.download import fetch
from kevbench.specs.catalogue import find
from kevbench.specs.task import PinnedFile, TaskSpec


@pytest.fixture
def refusal(cli, toys):
    def message(*arguments, **environment):
        done = cli(*arguments, expect=2, **environment)
        assert done.stdout == ""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        assert not (toys / "results").exists()
        return done.stderr

    return message


@pytest.fixture
def served(tmp_path):
    (tmp_path / "site").mkdir()

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield tmp_path / "site", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_unknown_name(refusal):
    assert "Did you mean 'random-forest'?" in refusal("run", "--method", "randomforest")
    assert "Did you mean 'states-maxi'?" in refusal("show", "state-maxi")


def test_a_misspelt_key(refusal, toys):
    (toys / "own.toml").write_text('estimator = "sklearn.svm.SVC"\n[serach]\n')
    assert "own.toml: unknown key 'serach'. Did you mean 'search'?" in refusal("run", "--method", "own.toml")


def test_no_network(cli, toys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = cli("run", "--task", "states-maxi", expect=2, KEVBENCH_MIRROR=mirror, KEVBENCH_CACHE=str(toys))
    announcement, error = done.stderr.splitlines()
    assert announcement.startswith("Downloading")
    assert "no connection. Check the network" in error


def test_a_wrong_checksum(refusal, toys):
    file = toys / "mirror" / find(TaskSpec, "sources-chandra").files["training_set"].path
    file.parent.mkdir(parents=True)
    file.write_text("something else")
    environment = {"KEVBENCH_MIRROR": str(toys / "mirror"), "KEVBENCH_CACHE": str(toys / "cache")}
    assert "wrong checksum" in refusal("run", "--task", "sources-chandra", **environment)
    assert not any((toys / "cache").iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu(refusal):
    assert "Use --device cpu" in refusal("run", "--device", "cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"splt": "random"}}, "Did you mean 'split'"),
        ({"settings": {"split": "randm"}}, "Did you mean 'random'"),
        ({"settings": {"sources": "many"}}, "must be a whole number"),
        ({"settings": {"sources": 10**9}}, "must be at most"),
        ({"trials": -1}, "'trials' cannot be -1"),
        ({"jobs": 0}, "'jobs' must be at least 1"),
        ({"device": "gpu"}, "cannot be 'gpu'"),
        ({"experiment": "sources-sim"}, "there is such a task"),
        ({"tasks": "states-sim", "methods": "knn"}, "nothing to run. Skipped knn on states-sim"),
        ({"methods": "absent.toml"}, "Cannot read"),
    ],
)
def test_bad_options_are_named(options, message, toys):
    with pytest.raises(InputError, match=message):
        kevbench.run(**options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "add the key 'estimator'"),
        ("estimator = SVC", "not valid TOML"),
        ('estimator = "SVC"', "as in 'module:Name'"),
        ('estimator = "nowhere:Model"', "no module 'nowhere'"),
        ('estimator = "a:B"\nsearch = { C = { low = 1, hihg = 2 } }', r"\[search.C\], unknown key 'hihg'"),
        ('estimator = "a:B"\nsearch = { C = { low = 2, high = 1 } }', "'low' must be below 'high'"),
        ('estimator = "a:B"\nformat = 2', "'format' cannot be 2"),
    ],
)
def test_faults_in_a_method_file_are_named(content, message, toys):
    (toys / "own.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        kevbench.run(methods="own.toml")


def test_a_download_is_quoted_checked_and_cached(served, monkeypatch, capsys):
    site, address = served
    monkeypatch.setenv("KEVBENCH_MIRROR", address)
    (site / "J1820+070 #1.dat").write_text("1 2 3")
    file = PinnedFile(path="J1820+070 #1.dat", sha256=hashlib.sha256(b"1 2 3").hexdigest())
    assert fetch(file).read_text() == "1 2 3"
    assert "100%" in capsys.readouterr().err
    (site / file.path).unlink()
    assert fetch(file).read_text() == "1 2 3"
    fetch(file).write_text("damaged")
    with pytest.raises(InputError, match="HTTP status 404"):
        fetch(file)


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["show", "xgboost"]])
def test_light_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "kevbench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "xgboost", "sklearn", "pandas"}
