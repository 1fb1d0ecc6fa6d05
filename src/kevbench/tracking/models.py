"""Makes a model folder an MLflow model, and logs one so that it can be registered and served."""

import json
import platform
from pathlib import Path
from typing import Any

from kevbench.errors import InputError, describe_error
from kevbench.io.atomic import write_text
from kevbench.models.storage import ModelCard
from kevbench.models.unknowns import CAUSE, NOVELTY
from kevbench.tracking.client import (
    SHARED_EXPERIMENT,
    chosen_experiment,
    connect,
    open_experiment,
    own_tracking_uri,
    without_passwords,
)

# Saved models hold this name, so the module must stay where it is.
_LOADER_MODULE = "kevbench.api.pyfunc"
_DESCRIPTION = "MLmodel"
_REQUIREMENTS = "requirements.txt"
_ENVIRONMENT = "python_env.yaml"


def write_mlflow_files(card: ModelCard, folder: Path) -> None:
    """Add the files by which MLflow opens the model that `folder` holds and `card` describes.

    They are written as JSON, which is also YAML, so that `fit` need not wait for MLflow to be imported.
    """
    python = platform.python_version()
    flavour = {"loader_module": _LOADER_MODULE, "python_version": python, "env": {"virtualenv": _ENVIRONMENT}}
    description: dict[str, Any] = {
        "flavors": {"python_function": flavour},
        "metadata": {"task": card.task, "method": card.method, "simulated": card.simulated},
    }
    if card.kind == "classify":
        inputs = _inputs(card)
        description["signature"] = {
            "inputs": json.dumps(inputs) if inputs else None,
            "outputs": json.dumps(_outputs(card)),
        }
    environment = {"python": python, "build_dependencies": ["pip"], "dependencies": [f"-r {_REQUIREMENTS}"]}
    write_text(folder / _REQUIREMENTS, "".join(f"{name}=={v}\n" for name, v in card.versions.items()))
    write_text(folder / _ENVIRONMENT, json.dumps(environment, indent=1))
    write_text(folder / _DESCRIPTION, json.dumps(description, indent=1))


def log_model(card: ModelCard, folder: Path, results: Path, name: str | None) -> str:
    """Log the model in `folder` to the MLflow of `results`, under any registry `name`. Return its URI."""
    try:
        results.mkdir(parents=True, exist_ok=True)
        client = connect(results.resolve())
        experiment_id = open_experiment(client, results.resolve(), chosen_experiment() or SHARED_EXPERIMENT)
        parameters = {key: str(value) for key, value in (card.settings | card.parameters).items()}
        tags = {"task": card.task, "method": card.method, "simulated": str(card.simulated).lower()}
        logged = client.create_logged_model(experiment_id, "model", tags=tags, params=parameters)
        # One by one, since the folder may also hold files of the user's.
        for file in (*card.files, _DESCRIPTION, _REQUIREMENTS, _ENVIRONMENT):
            client.log_model_artifact(logged.model_id, str(folder / file))
        client.finalize_logged_model(logged.model_id, "READY")
        if name is None:
            return str(logged.model_uri)
        from mlflow.exceptions import MlflowException

        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        # The registry looks a model's id up in the store of MLFLOW_TRACKING_URI, whatever its client's is.
        model_id = logged.model_id if own_tracking_uri() else None
        version = client.create_model_version(name, logged.artifact_location, tags=tags, model_id=model_id)
    except Exception as error:  # MLflow, its database and its artifact stores each raise their own.
        cause = without_passwords(describe_error(error))
        raise InputError(f"The model is saved in {folder}, but MLflow did not take it: {cause}") from None
    return f"models:/{name}/{version.version}"


def _inputs(card: ModelCard) -> list[dict[str, Any]]:
    """Empty unless the model takes fixed columns, since MLflow drops those that a signature lacks."""
    if not card.columns or (card.own_task and card.uses_task_code and not card.hooks):
        return []
    # MLflow refuses 64-bit integers and booleans where it expects doubles.
    types = dict.fromkeys(card.whole_numbers, "any") | dict.fromkeys(card.categories, "string")
    columns = [_column(name, types.get(name, "double")) for name in card.columns]
    if card.by_object and card.uses_task_code:
        columns += [_column("name", "string"), _column("mjd", "any", required=False)]
    return columns


def _outputs(card: ModelCard) -> list[dict[str, Any]]:
    probabilities = [_column(f"p_{name}", "double") for name in card.classes if card.has_probabilities]
    novelty = [_column(NOVELTY, "double"), _column(CAUSE, "string", required=False)]
    return [_column("label", "string"), *probabilities, *(novelty if card.novelty_digest else [])]


def _column(name: str, kind: str, required: bool = True) -> dict[str, Any]:
    return {"type": kind, "name": name, "required": required}
