from helpers import skip_mlflow, task_data

PAGE = "README.md"


def test_the_first_commands_score_real_data_and_a_table_of_ones_own(page, mirror, monkeypatch):
    skip_mlflow(monkeypatch)
    page.leave_out("make run", because="it installs; .ci/run calls it")
    page.leave_out("make test", because="it is this suite")
    page.leave_out("source", because="it changes a shell")
    page.leave_out("kevbench ui", because="it serves until stopped; the test of docs/mlflow.md runs it")
    assert "majority (control)" in page.run("kevbench run --task", "--trials 0")
    assert "auto less xgboost (95%)" in page.run("kevbench compare")

    data = task_data("sources-sim", sources=200)
    table = data.inputs.assign(**{"class": data.samples["label"], "object": data.samples["group"]})
    table.to_csv("mine.csv", index=False)
    assert "beats chance" in page.run("kevbench run --data", "--method logistic --trials 0")
