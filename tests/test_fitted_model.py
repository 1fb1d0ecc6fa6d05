"""A model as an object, as plain data, and through MLflow."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import kevbench
from kevbench import InputError
from kevbench.estimators.boosting import BoostedTrees
from kevbench.models import plain_data
from kevbench.store.digests import digest_of_file

OPTIONS = {"label": "kind", "group": "none", "trials": 0}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    is_agn = random.random(200) < 0.6
    columns = {
        "flux": 10 ** random.normal(is_agn, 0.4),
        "mag": np.where(random.random(200) < 0.2, np.nan, random.normal(17 + is_agn)),
        "detections": random.poisson(3 + 2 * is_agn),
        "variable": random.random(200) < 0.4,
        "mission": random.choice(["XMM", "Swift"], 200),
    }
    return pd.DataFrame(columns).assign(kind=np.where(is_agn, "AGN", "star"))


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted") / "model"
    with_units = Table.from_pandas(table, units={"flux": "mJy"})
    kevbench.fit(data=with_units, **OPTIONS, method="xgboost", calibrate=True, out=folder)
    return folder


def test_a_frame_a_table_and_a_file_give_the_same_probabilities(folder, table, tmp_path):
    model = kevbench.load(folder)
    expected = model.predict_proba(table)
    assert list(model.classes_) == model.classes == ["AGN", "star"]
    assert list(model.predict(table)) == list(model.classes_[expected.argmax(axis=1)])
    assert (model.predict(table) == table["kind"]).mean() > 0.9
    table.to_csv(tmp_path / "new.csv", index=False)
    in_jansky = Table.from_pandas(table.assign(flux=table["flux"] / 1000), units={"flux": "Jy"})
    for same in (tmp_path / "new.csv", in_jansky, table.iloc[:, ::-1]):
        assert model.predict_proba(same) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", ["logistic", "random-forest", "knn"])
def test_fit_returns_what_load_opens(method, folder, table, tmp_path):
    """The folder held a model before, and knn's estimator goes into a file of another name."""
    shutil.copytree(folder, out := tmp_path / "model")
    fitted = kevbench.fit(data=table, **OPTIONS, method=method, out=out)
    assert [path.name for path in out.glob("estimator.*")] == [fitted.estimator_file]
    pd.testing.assert_frame_equal(
        kevbench.predict(out, table).table, kevbench.predict(fitted, table).table, check_exact=True
    )


def test_numbers_come_back_as_numbers_and_a_frame_keeps_its_index_and_types(folder, table, tmp_path):
    given = table[:4].assign(obsid=["007", "8", "9", "10"], code="12", name=list("wxyz")).set_index("name")
    found = kevbench.predict(folder, given).table
    pd.testing.assert_frame_equal(found[given.columns], given, check_dtype=False)
    assert list(found)[given.shape[1] :] == ["label", "p_AGN", "p_star", "novelty", "novel_columns"]

    given.assign(flux="1.50").to_csv(tmp_path / "new.csv")
    found = kevbench.predict(folder, tmp_path / "new.csv", tmp_path / "out.csv").table
    assert (found["flux"].sum(), found["code"].sum(), found["obsid"][0]) == (6, 48, "007")
    assert "w,1.50," in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="mag"), "^The table: no column 'mag'"),
        (lambda table: table[:0], "^The table has no rows"),
        (lambda table: table.to_numpy(), "DataFrame or an astropy Table, not a ndarray"),
        (lambda table: [table, table], "one DataFrame"),
    ],
)
def test_a_bad_table_in_memory_is_refused_by_its_fault(change, message, folder, table):
    with pytest.raises(InputError, match=message):
        kevbench.load(folder).predict(change(table))


def test_the_command_takes_priors_and_imports_neither_skops_nor_torch(cli, folder, table, tmp_path):
    table.to_csv(tmp_path / "new.csv", index=False)
    arguments = ("predict", folder, tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--prior", "star=0.9")
    imports = cli(*arguments, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert modules & {"xgboost", "skops", "torch", "mlflow"} == {"xgboost"}
    expected = kevbench.load(folder).predict_proba(table, priors={"AGN": 1, "star": 9})
    assert pd.read_csv(tmp_path / "out.csv")[["p_AGN", "p_star"]].to_numpy() == pytest.approx(expected)


def test_a_curve_in_memory_is_classified_and_a_short_one_is_told_what_to_fit():
    model = kevbench.fit("variability-sim", method="brightness", trials=0, settings={"observations": 27})
    curve = pd.DataFrame({"time": np.arange(1100.0), "rate": np.random.default_rng(0).poisson(5000, 1100)})
    found = kevbench.predict(model, curve, settings={"crab_rate": 5000})
    assert list(found.table["label"]) == ["unknown"]
    assert "brightness" in found.table["novel_columns"][0]
    assert found.figures["timeline"].axes[1].get_yticklabels()[-1].get_text() == "unknown"
    with pytest.raises(InputError, match=r"300 s.*kevbench fit variability-sim --set window_s=.*under 256 s"):
        model.predict(curve[:300], settings={"crab_rate": 5000})


def test_plain_data_comes_back_as_it_was(tmp_path):
    arrays = [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.zeros(2, [("a", "i4"), ("b", "f8")]),
        np.array([["a", None]], object),
        np.array(["a", "bc"]),
        np.empty((0, 3)),
    ]
    others = {1: (True, None, -np.inf, "é"), "array": np.float32(0.5), (2, 3): [np.dtype("u1")]}
    (tmp_path / "data.npz").write_bytes(plain_data.dumps([others, *arrays]))
    read, *read_arrays = plain_data.load(tmp_path / "data.npz")
    assert repr(read) == repr(others)
    for before, after in zip(arrays, read_arrays, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert after.flags.f_contiguous == before.flags.f_contiguous
    for other in (np.exp, BoostedTrees, BoostedTrees(device=Path()), np.ma.array([1])):
        with pytest.raises(plain_data.NotPlainError):
            plain_data.dumps(other)


@pytest.mark.parametrize("name", ["pathlib.PosixPath", "kevbench.estimators.boosting.Tags", "beside.Model"])
def test_a_file_that_names_another_type_is_refused_and_nothing_beside_it_is_run(
    name, folder, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(copied := shutil.copytree(folder, tmp_path / "model"))
    (copied / "beside.py").write_text("class Model: ...")
    structure = json.dumps([{"instance": [name, [], None]}, None]).encode()
    np.savez(copied / "estimator.npz", structure=np.frombuffer(structure, np.uint8))
    card = json.loads((copied / "model.json").read_text())
    card["estimator_digest"] = digest_of_file(copied / "estimator.npz")
    (copied / "model.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match=f"does not know: {name}"):
        kevbench.load(copied)
    assert "beside" not in sys.modules


def test_mlflow_opens_a_model_with_the_probabilities_of_predict(table, tmp_path):
    import mlflow

    out = tmp_path / "model"
    kevbench.fit(data=table, **OPTIONS, method="logistic", out=out, log=tmp_path)
    assert (tmp_path / "mlflow.db").exists()
    new = table[:30].assign(flux=table["flux"][:30] * np.r_[1e6, np.ones(29)])
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = kevbench.predict(out, tmp_path / "new.csv").table.iloc[:, new.shape[1] :]
    assert list(expected["label"] == "unknown") == [True] + 29 * [False]

    opened = mlflow.pyfunc.load_model(str(out))
    assert opened.metadata.get_input_schema().input_names() == list(table)[:-1]
    assert opened.metadata.get_output_schema().input_names() == list(expected)
    found = opened.predict(new)
    pd.testing.assert_frame_equal(found.fillna(""), expected.fillna(""), check_dtype=False, atol=1e-12)
