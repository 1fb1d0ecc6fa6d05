"""What `predict` gives for an outburst: named states, transition dates and figures."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kevbench.dataset import Prediction
from kevbench.estimators.state_sequence import StateSequence
from kevbench.io.tables.quantities import calendar_date
from kevbench.specs.base import Settings
from kevbench.tracks.states.diagnostics import elbow_curve, suggested_count, variance_ratios
from kevbench.tracks.states.figures import guides_figure, states_figure
from kevbench.tracks.states.outbursts import features

_MOST_TRANSITIONS_LISTED = 40


def present(path: Path, days: pd.DataFrame, predictions: pd.DataFrame, settings: Settings) -> Prediction:
    """`days` are in order of time."""
    notes = []
    table = features(days, settings)
    curve = elbow_curve(table)
    if "label" not in predictions:
        predictions = predictions.assign(label=_names_by_vote(days, predictions["cluster"]))
        notes += [
            "Each cluster has the name that state-sequence gives to most of its days.",
            f"The elbow suggests {suggested_count(curve)} clusters. To choose, use --set states=N.",
        ]
    states = predictions["label"].fillna("noise")
    if not states.eq("soft").any():
        notes.append(
            "No soft state was found, as in a failed outburst. The hardest days are taken to be in the hard "
            "state: if the data lack that state, these names are wrong."
        )
    figures = {
        "states": states_figure({path.name: days.assign(state=states)}, "Accretion states"),
        "elbow": guides_figure({path.name: (curve, variance_ratios(table))}, "Guides to clustering"),
    }
    return Prediction(predictions, [*notes, *_transitions(days["mjd"], predictions["label"])], figures)


def _names_by_vote(days: pd.DataFrame, clusters: pd.Series) -> pd.Series:
    sequence = StateSequence().fit(days)
    names = pd.Series(sequence.cluster_names_)[sequence.labels_].reset_index(drop=True)
    return names.groupby(clusters).transform(lambda votes: votes.mode()[0]).where(clusters >= 0)


def _transitions(mjd: pd.Series, labels: pd.Series) -> Iterator[str]:
    days = pd.DataFrame({"mjd": mjd, "state": labels}).dropna()
    if days.empty:
        yield "Every observation is noise to this method."
        return
    pairs = days.join(days.shift(), suffixes=("", "_before"))[1:]
    changes = pairs[pairs["state"] != pairs["state_before"]]
    first = days.iloc[0]
    yield f"MJD {first['mjd']:.1f} ({calendar_date(first['mjd'])}): first seen, {first['state']}"
    for change in changes[:_MOST_TRANSITIONS_LISTED].itertuples():
        middle, reach = (change.mjd + change.mjd_before) / 2, (change.mjd - change.mjd_before) / 2
        when = f"MJD {middle:.1f} +- {reach:.1f} ({calendar_date(middle)})"
        yield f"{when}: {change.state_before} -> {change.state}"
    if len(changes) > _MOST_TRANSITIONS_LISTED:
        yield f"... and {len(changes) - _MOST_TRANSITIONS_LISTED} more transitions."
