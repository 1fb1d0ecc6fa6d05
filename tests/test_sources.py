"""The sources track: ClassX's metrics and network, label checks, and `predict` on a catalogue."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from helpers import run_entries, task_data
from sklearn import metrics

import kevbench
from kevbench import InputError
from kevbench.evaluation.classification import PooledClassification
from kevbench.evaluation.label_checks import suspect_labels
from kevbench.protocol.factory import EstimatorFactory
from kevbench.protocol.folds import Part
from kevbench.specs.catalogue import builtins, find
from kevbench.specs.method import MethodSpec
from kevbench.specs.task import TaskSpec
from kevbench.tracks.sources.classifier import SourceEnsemble
from kevbench.tracks.sources.features import ATTRIBUTES

CLASSIFIERS = [
    method.name
    for method in builtins(MethodSpec)
    if not (method.unsuitable_for(find(TaskSpec, "sources-sim")) or method.unavailable())
]


@pytest.fixture(scope="module")
def data():
    return task_data("sources-sim", sources=200)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    kevbench.fit("sources-sim", folder, method="logistic", settings={"sources": 200}, trials=0)
    return folder


def test_classx_metrics_equal_their_definitions():
    random = np.random.default_rng(0)
    actual, predicted = random.choice(list("abc"), (2, 90), p=[0.6, 0.3, 0.1])
    scorer = PooledClassification(
        pd.DataFrame({"label": predicted}), pd.DataFrame({"label": actual, "group": 0})
    )
    tables = {
        name: t.set_index(t.columns[0]) for name, t in scorer.artifacts("").items() if name.endswith(".csv")
    }
    np.testing.assert_allclose(
        tables["preference.csv"], metrics.confusion_matrix(actual, predicted, normalize="true")
    )
    np.testing.assert_allclose(
        tables["affinity.csv"], metrics.confusion_matrix(actual, predicted, normalize="pred").T
    )
    precision, recall, _, support = metrics.precision_recall_fscore_support(actual, predicted)
    np.testing.assert_allclose(tables["by_class.csv"].T, [recall, precision, precision / (support / 90)])
    assert scorer.overall["power/b"] == pytest.approx(tables["by_class.csv"].loc["b", "power"])


def test_the_network_names_the_best_attributes_and_suspects_are_listed(tmp_path):
    sweep = {"attributes": ("all", "position")}
    run_entries(tmp_path, ["sources-sim"], ["logistic"], settings={"sources": 300}, sweep=sweep)
    lists = (
        kevbench.leaderboard(tmp_path)
        .markdown()
        .partition("Best candidate lists on sources-sim (sources=300)")[2]
    )
    assert (
        next(line for line in lists.splitlines() if "| YSO |" in line).count("logistic attributes=all") == 2
    )
    suspects = kevbench.suspects("sources-sim", tmp_path, settings="sources=300")
    assert {"probably wrong", "ambiguous"} <= set(suspects["verdict"])
    with pytest.raises(InputError, match="no classifier with the settings ''"):
        kevbench.suspects("sources-sim", tmp_path)


def test_the_ensemble_is_calibrated_and_balance_favours_rare_classes():
    data = task_data("sources-sim", sources=900)
    train, test = data.folds[0].parts(data.inputs)
    ensemble = SourceEnsemble(balance=0, n_trees=30, n_landmarks=100, random_state=0)
    plain = ensemble.fit(train.inputs, train.samples["label"], train.samples["group"]).predict_proba(
        test.inputs
    )
    accuracy = ensemble.score(test.inputs, data.samples["label"][data.folds[0].test_rows])
    assert ensemble.temperature_ != 1
    assert 0.75 < accuracy == pytest.approx(plain.max(axis=1).mean(), abs=0.07)
    rarest = ensemble.log_shares_.argmin()
    assert (ensemble.set_params(balance=1).predict_proba(test.inputs)[:, rarest] > plain[:, rarest]).all()


def test_verdicts_on_labels():
    truth = pd.DataFrame(
        {"id": list("vwxyz"), "label": ["a", "a", "b", "b", "rare"], "fold": [0, 1, 0, 1, 0]}
    )
    table = suspect_labels(
        pd.DataFrame({"p_a": [0.9, 0.45, 0.95, 0.1, 1], "p_b": [0.1, 0.55, 0.05, 0.9, 0]}), truth
    )
    assert list(table["id"]) == list("xwvyz")
    assert list(table["verdict"]) == ["probably wrong", "ambiguous", "fine", "fine", "untested"]
    assert table.loc[0, "rival"] == "a"


@pytest.mark.parametrize("attributes", ATTRIBUTES)
def test_each_set_of_attributes_is_all_that_a_model_needs(attributes, tmp_path):
    settings = {"sources": 100, "attributes": attributes}
    data = task_data("sources-sim", **settings)
    assert ("RA" in data.features) == (attributes == "position")
    assert ("Plx" in data.features) == (attributes == "all")
    assert data.features.filter(regex="F[smhb]").empty == (attributes in ("optical", "position"))
    assert data.features.filter(like="mag").empty == (attributes in ("xray", "position"))
    kevbench.fit("sources-sim", tmp_path / "model", settings=settings)
    data.inputs.to_csv(tmp_path / "in.csv", index=False)
    assert kevbench.predict(tmp_path / "model", tmp_path / "in.csv").table["label"].nunique() > 1


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_unseen_class_a_class_of_one_and_an_empty_row_crash_nothing(name, data):
    method = find(MethodSpec, name)
    whole = data.whole(method)
    inputs, samples = whole.inputs.copy(), whole.samples.copy()
    inputs.loc[[1, 151]] = np.nan
    samples.loc[0, "label"], samples.loc[150, "label"] = "one", "unseen"
    train, test = (Part(inputs, samples).subset(rows) for rows in np.split(np.arange(len(inputs)), [150]))
    recipe = EstimatorFactory(method, "sources", 0, "cpu")
    learner = recipe.learner(recipe.defaults)
    learner.fit(train)
    scorer = PooledClassification(learner.predict(test.unlabelled()), test.samples.assign(id=0, fold=0))
    assert scorer.overall["completeness/unseen"] == 0
    assert np.isfinite(list(scorer.overall.values())).all()
    assert len(suspect_labels(scorer.predictions, scorer.truth)) == len(test.samples)


@pytest.mark.parametrize("ending", [".fits", ".vot", ".ecsv"])
def test_a_catalogue_comes_back_whole_for_topcat(ending, data, model, tmp_path):
    catalogue = Table.from_pandas(data.inputs[:5], units={"Plx": "mas"})
    catalogue["source_id"] = np.ma.array(2**62 + np.arange(5), mask=[0, 1, 0, 0, 0])
    catalogue["obsid"], catalogue["spectrum"] = "00123", np.arange(15.0).reshape(5, 3)
    catalogue.write(tmp_path / "in.fits")
    labels = kevbench.predict(model, tmp_path / "in.fits", tmp_path / f"out{ending}").table["label"]
    written = Table.read(
        tmp_path / f"out{ending}", **({"use_names_over_ids": True} if ending == ".vot" else {})
    )
    assert written.colnames[: len(catalogue.colnames)] == catalogue.colnames
    for name in ("source_id", "spectrum"):
        assert written[name].tolist() == catalogue[name].tolist()
    assert (written["Plx"].unit, written["obsid"][0], list(written["label"])) == (
        "mas",
        "00123",
        list(labels),
    )
    assert written["p_HM-STAR"].dtype.kind == "f"


def test_numbers_in_a_text_file_become_numbers_in_fits(data, model, tmp_path):
    data.inputs[:5].assign(obsid="00123", gaia=2**62 + 1).to_csv(
        tmp_path / "in.csv", index=False, sep=";", decimal=","
    )
    kevbench.predict(model, tmp_path / "in.csv", tmp_path / "out.fits")
    written = Table.read(tmp_path / "out.fits")
    assert (written["obsid"][0], written["gaia"][0]) == ("00123", 2**62 + 1)
    np.testing.assert_allclose(written["Fb"], data.inputs["Fb"][:5])


def test_placeholders_are_missing_values_and_wrong_units_are_refused(data, model, tmp_path):
    def predict(table):
        table.to_csv(tmp_path / "in.csv", index=False)
        return kevbench.predict(model, tmp_path / "in.csv").table.filter(regex="^p_")

    pd.testing.assert_frame_equal(
        predict(data.inputs.fillna({"Gmag": 99.0}).fillna(-999)), predict(data.inputs)
    )
    with pytest.raises(InputError, match=r"column 'Fb', line 2, is not a flux in erg/s/cm2"):
        predict(data.inputs.assign(Fb=np.log10(data.inputs["Fb"])))


def test_stated_units_are_converted_and_other_columns_are_left_alone(data, model, tmp_path):
    plain = data.inputs[:20].assign(refs="1,2", name="3E4", dec="-05d12m33s")
    plain.to_csv(tmp_path / "plain.csv", index=False)
    expected = kevbench.predict(model, tmp_path / "plain.csv", tmp_path / "out.csv").table.filter(regex="^p_")
    assert set(pd.read_csv(tmp_path / "out.csv")["dec"]) == {"-05d12m33s"}

    header, *rows = plain.assign(rgeo=plain["rgeo"] / 1000).to_csv(index=False, sep="\t").splitlines()
    units = "\t".join("kpc" if name == "rgeo" else " " for name in plain)
    (tmp_path / "vizier.tsv").write_text(
        "\n".join([header, units, "\t".join(["---"] * plain.shape[1]), *rows])
    )
    found = kevbench.predict(model, tmp_path / "vizier.tsv", tmp_path / "out.fits").table.filter(regex="^p_")
    pd.testing.assert_frame_equal(found, expected)
    assert tuple(Table.read(tmp_path / "out.fits")["refs", "name"][0]) == ("1,2", "3E4")

    plain.rename(columns={"Gmag": "gmag"}).to_csv(tmp_path / "sdss.csv", index=False)
    with pytest.raises(InputError, match="'gmag' is not Gaia's"):
        kevbench.predict(model, tmp_path / "sdss.csv")


def test_long_identifiers_survive_a_file_that_lacks_them(data, model, tmp_path):
    data.inputs[:1].assign(gaia=np.uint64(2**62 + 1)).to_parquet(tmp_path / "a.parquet")
    data.inputs[:1].to_parquet(tmp_path / "b.parquet")
    assert (
        int(kevbench.predict(model, [tmp_path / "a.parquet", tmp_path / "b.parquet"]).table["gaia"][0])
        == 2**62 + 1
    )


def test_a_survey_left_empty_is_asked_about(data, model, tmp_path):
    def predict(pattern, **settings):
        data.inputs.assign(**dict.fromkeys(data.inputs.filter(regex=pattern), np.nan)).to_csv(
            tmp_path / "in.csv", index=False
        )
        return kevbench.predict(model, tmp_path / "in.csv", settings=settings)

    with pytest.raises(InputError, match=r"no row has a value from WISE.*surveys_searched=true.*=xray"):
        predict(r"W\dmag")
    with pytest.raises(InputError, match=r"Gaia's astrometry.*attributes=photometry"):
        predict("Plx|PM|rgeo")
    with pytest.raises(InputError, match="no X-ray flux"):
        predict("F[smhb]", surveys_searched=True)
    assert predict(r"W\dmag", surveys_searched="true").table["label"].notna().all()
    assert "No row has a value in rgeo" in predict("rgeo").notes[0]


def test_a_blank_row_of_a_catalogue_keeps_its_place_and_gets_no_label(data, model, tmp_path):
    data.inputs[:30].to_csv(tmp_path / "whole.csv", index=False)
    data.inputs.reindex([0, -1, *range(1, 30), -1]).to_csv(tmp_path / "gaps.csv", index=False)
    labels = kevbench.predict(model, tmp_path / "gaps.csv").table["label"]
    assert list(labels.index[labels.isna()]) == [1, 31]
    assert list(labels.dropna()) == list(kevbench.predict(model, tmp_path / "whole.csv").table["label"])
