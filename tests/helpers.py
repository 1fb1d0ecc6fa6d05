"""Short cuts through the runner that skip MLflow, for tests that are not about it."""

from pathlib import Path

from kevbench.runner.plan import make_plan
from kevbench.runner.run import carry_out
from kevbench.runner.store import Store
from kevbench.runner.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.task import TaskSpec


def run_entries(out, tasks, methods, trials=0, jobs=2, timeout=None, **more):
    """The store, and the run's entries by method."""
    experiment = ExperimentSpec(name="test", tasks=tasks, methods=methods, trials=trials, **more)
    entries = carry_out(make_plan(experiment), Path(out), jobs, "cpu", timeout)
    return Store(Path(out)), {entry.method: entry for entry in entries}


def predictions(store, entry):
    return store.predictions(entry, store.samples(entry.data))


def task_data(name, **settings):
    task = find(TaskSpec, name)
    return TaskData(task, task.resolve(settings))


def write_method(folder, name, estimator, rest=""):
    (folder / f"{name}.toml").write_text(f'estimator = "{estimator}"\n{rest}')
    return f"{name}.toml"
