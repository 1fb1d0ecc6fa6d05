import pandas as pd

PAGE = "docs/own-curves.md"


def test_a_list_of_event_files_leads_to_scores_a_model_and_predictions(page):
    page.execute(0)
    (scores,) = page.follow(0)
    for method in ("auto", "logistic", "random-forest"):
        assert f"{method} * 1.000 (0.74" in " ".join(scores.split())

    _, verdict = page.follow(1)
    assert page.blocks("text")[1] in verdict
    windows = pd.read_csv("windows.csv")
    assert set((windows["t_stop"] - windows["t_start"]).round()) == {256}
    assert set(windows["t_start"].diff().dropna().round()) == {64}
    assert (windows["p_pulsar"] > 0.5).all()
