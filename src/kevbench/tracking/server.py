"""MLflow's web application, with kevbench's views as the default of their experiments.

MLflow applies a saved view only as its link is opened. After Back, or a click on an experiment, it shows the
columns that the browser has stored, and at first those include no metric. So the page stores ours.
"""

import json
import os
from pathlib import Path
from typing import Any

from kevbench.tracking.client import all_pages
from kevbench.tracking.views import DEFAULT_VIEW_TAG

# A view is stored once, so that the user's own choice of columns then stays. Without the other settings,
# MLflow opens runs among its pages for language models, and its assistant and sidebar fill a phone's screen.
_HEAD = """<script>
for (const [id, view] of Object.entries(%s)) {
  if (localStorage.getItem(`kevbench-view-${id}`) !== view) {
    localStorage.setItem(`kevbench-view-${id}`, view);
    localStorage.setItem(`MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`, view);
  }
}
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>
<style>@media (max-width: 600px) { aside:has(+ main) { display: none !important; } }</style>"""


def create_app() -> Any:
    """Return the application for uvicorn. It serves `MLFLOW_BACKEND_STORE_URI` as `mlflow server` would."""
    from mlflow import MlflowClient, server
    from mlflow.server import constants, fastapi_app

    uri = os.environ["MLFLOW_BACKEND_STORE_URI"]
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = uri
    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = "mlflow-artifacts:/"
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = "./mlartifacts"
    client = MlflowClient(uri)
    page = Path(server.app.static_folder or "", "index.html").read_text()

    def index() -> str:
        experiments = all_pages(lambda token: client.search_experiments(page_token=token))
        views = {
            each.experiment_id: each.tags[DEFAULT_VIEW_TAG]
            for each in experiments
            if DEFAULT_VIEW_TAG in each.tags
        }
        # A metric's name must not be able to end the script.
        head = _HEAD % json.dumps(views).replace("<", r"\u003c")
        return page.replace("</head>", f"{head}</head>")

    server.app.view_functions["serve"] = index
    return fastapi_app.app
