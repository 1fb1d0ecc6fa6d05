import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def skip_unless(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test uses the user's cache or tracking server, and none can reach the real download host."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEVBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("KEVBENCH_HEASARC", "unset-in-tests")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        mirror = os.environ.get("KEVBENCH_MIRROR", "")
        empty = tmp_path_factory.mktemp("empty-mirror")
        patch.setenv("KEVBENCH_MIRROR", str(Path(mirror).resolve() if mirror else empty))
        yield


@pytest.fixture(scope="session")
def mirror(isolated_environment):
    folder = Path(os.environ["KEVBENCH_MIRROR"])
    skip_unless(
        folder.is_dir() and any(folder.iterdir()), "set KEVBENCH_MIRROR to a folder with the real data"
    )
    return folder


@pytest.fixture(scope="session")
def chromium():
    skip_unless(shutil.which("chromium"), "install chromium to test the MLflow pages")
    return shutil.which("chromium")


@pytest.fixture
def toys(tmp_path, monkeypatch):
    """A user's own folder of tasks, methods and modules, as the working directory."""
    folder = shutil.copytree(
        ROOT / "tests/toys", tmp_path / "toys", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture(scope="session")
def cli():
    def call(*arguments, expect=0, **environment):
        command = [sys.executable, "-m", "kevbench", *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, check=False
        )
        assert done.returncode == expect, done.stderr
        return done

    return call


@pytest.fixture
def page(request, tmp_path, monkeypatch):
    """The page of the manual that the test's module names as `PAGE`, with an empty working directory."""
    from manual_pages import Page

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    page = Page(request.module.PAGE)
    yield page
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)
    assert not page.not_run, "The page has examples that its test does not run."
