"""Feature importances and SHAP values of all folds, as a table and figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kevbench.drawing import COLOURS, new_figure, plain
from kevbench.evaluation.scorer import Artifacts
from kevbench.runner.records import Explanation

_MOST_FEATURES, _MOST_CLASSES = 15, 4


def explanation_artifacts(folds: Sequence[Explanation], title: str) -> Artifacts:
    importances = pd.DataFrame([fold.importances for fold in folds])
    rows = pd.concat([pd.DataFrame(f.rows, columns=importances.columns) for f in folds], ignore_index=True)
    shap = {
        name: pd.DataFrame(
            np.vstack([fold.shap.get(name, np.zeros_like(fold.rows)) for fold in folds]), columns=rows.columns
        )
        for name in sorted({name for fold in folds for name in fold.shap})
    }
    table = pd.DataFrame(
        {
            "importance": importances.mean(),
            "spread_of_folds": importances.std(),
            "mean_abs_shap": pd.concat(shap).abs().mean(),
        }
    ).sort_values("mean_abs_shap", ascending=False)
    shown = table[:_MOST_FEATURES]
    # With two classes one panel is the other's mirror image.
    classes = list(shap)[1:] if len(shap) == 2 else list(shap)[:_MOST_CLASSES]
    return {
        "importances.csv": table.reset_index(names="feature"),
        "importances.png": _importance_figure(shown.sort_values("importance"), title),
        "shap.png": _shap_figure({name: shap[name][shown.index] for name in classes}, rows, title),
    }


def _importance_figure(table: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(title, 7, 1.5 + 0.3 * len(table))
    axes = figure.subplots()
    axes.barh(
        list(map(plain, table.index)), table["importance"], xerr=table["spread_of_folds"], color=COLOURS[0]
    )
    axes.set(xlabel="share of the trees' gain (mean and spread of the folds)")
    return figure


def _shap_figure(shap: dict[str, pd.DataFrame], rows: pd.DataFrame, title: str) -> Figure:
    names = next(iter(shap.values())).columns
    figure = new_figure(title, 3.5 + 3.5 * len(shap), 1.8 + 0.35 * len(names))
    panels = figure.subplots(1, len(shap), sharey=True, squeeze=False)[0]
    heights = np.arange(len(names)) + np.random.default_rng(0).uniform(-0.3, 0.3, (len(rows), len(names)))
    for axes, (name, values) in zip(panels, shap.items(), strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        ranks = rows[names].rank(pct=True).to_numpy()
        dots = axes.scatter(values.to_numpy(), heights, 9, ranks, cmap="viridis", vmin=0, vmax=1)
        axes.set(xlabel=f"SHAP value: change in p({plain(name)})", ylim=(len(names) - 0.5, -0.5))
    panels[0].set_yticks(range(len(names)), map(plain, names))
    figure.colorbar(dots, label="rank of the feature's value")
    return figure
