"""The GPU checks must work on a machine that has only the numerical libraries, so they run on one here."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

SCRIPT = Path(__file__).parents[1] / "benchmarks/gpu_checks.py"


def with_requirements(name):
    """Returns the distribution of this name, and all that installing it brings."""
    requirements = map(Requirement, metadata.requires(name) or ())
    needed = [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    return [metadata.distribution(name), *(found for each in needed for found in with_requirements(each))]


def bare_python(folder, libraries):
    """Returns a new environment's Python, which can import only these libraries and their requirements."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    for distribution in (found for name in libraries for found in with_requirements(name)):
        tops = {line.partition("/")[0].partition(",")[0] for line in distribution.read_text("RECORD").split()}
        for top in tops - {"..", "__pycache__"}:
            if not (site / top).is_symlink():
                (site / top).symlink_to(distribution.locate_file(top))
    return folder / "bin/python"


def test_the_dry_run_needs_only_torch_and_scikit_learn(tmp_path):
    python = bare_python(tmp_path / "bare", ["torch", "scikit-learn"])

    def run(*arguments):
        # -I leaves out PYTHONPATH and the user's own packages.
        command = [python, "-I", "-B", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"})

    for absent in ("kevbench", "psutil", "pydantic", "pytest"):
        assert "ModuleNotFoundError" in run("-c", f"import {absent}").stderr
    finished = run(SCRIPT, "--device", "cpu", "--only", "cnn-fft", "lstm follows", "xgboost")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    for check in ("lstm follows the CPU", "cnn-fft training on 64 bins", "cnn-fft costs"):
        assert f"passed  {check}" in finished.stdout
    assert "skipped xgboost costs: needs XGBoost" in finished.stdout
