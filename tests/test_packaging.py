"""Installed copies run outside the checkout. They borrow this environment's libraries, so need no network."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("src", "datasets", "methods", "experiments"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel_from_sdist(checkout):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", checkout.parent / "dist", checkout)
    return next((checkout.parent / "dist").glob("*.whl"))


def git_url(checkout):
    git = ("git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "--no-verify", "--message=Test")):
        call(*git, *command)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_an_installed_copy_runs(source, checkout, tmp_path):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    call(sys.executable, "-m", "pip", "install", *offline, "--target", site, source(checkout))
    shutil.rmtree(checkout)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import kevbench; print(kevbench.__file__)", **options)
    assert "kmeans (K given" in call(
        site / "bin/kevbench", "run", "--task=states-sim", "--method=kmeans", "--trials=0", **options
    )
    assert (tmp_path / "results/mlflow.db").is_file()
