"""A clusterer is never taken for a classifier, nor a classifier for a clusterer."""

import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from kevbench import InputError
from kevbench.execution.plan import make_plan
from kevbench.protocol.factory import EstimatorFactory
from kevbench.specs.experiment import ExperimentSpec
from kevbench.specs.method import MethodSpec
from kevbench.specs.python_methods import split_methods


class CrossValidating:
    """Like aeon's classifiers, it has a `fit_predict` that needs the labels."""

    def fit(self, X, y): ...

    def fit_predict(self, X, y): ...

    def predict(self, X): ...


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (GaussianMixture(), "cluster"),
        (BayesianGaussianMixture(), "cluster"),
        (KMeans(), "cluster"),
        (DBSCAN(), "cluster"),
        (LogisticRegression(), "classify"),
        (LinearSVC(), "classify"),
        (CrossValidating(), "classify"),
    ],
)
def test_an_estimator_is_a_clusterer_if_it_needs_no_labels(estimator, kind):
    _, specs = split_methods([estimator, make_pipeline(StandardScaler(), estimator)])
    assert [spec.kind for spec in specs] == [kind, kind]


def test_a_mixture_model_is_planned_for_states_and_refused_on_classes():
    _, specs = split_methods(GaussianMixture(4))
    plan = make_plan([ExperimentSpec(name="test", tasks=["states-sim", "sources-sim"])], specs)
    assert [job.task.name for job in plan.jobs if job.method in specs] == ["states-sim"]
    assert plan.skipped == [
        "Skipped GaussianMixture on sources-sim: the task is to classify, not to cluster."
    ]


@pytest.mark.parametrize("estimator", ["sklearn.mixture.GaussianMixture", "sklearn.cluster.KMeans"])
def test_a_toml_that_leaves_a_clusterer_a_classifier_is_refused(estimator):
    factory = EstimatorFactory(MethodSpec(name="mine", estimator=estimator), "sources", 0, "cpu")
    with pytest.raises(InputError, match='Add kind = "cluster"'):
        factory.learner(factory.defaults)
