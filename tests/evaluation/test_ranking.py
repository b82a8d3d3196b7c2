import csv
import json

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from evaluation.metrics import Scoring, summarise
from evaluation.permutation import permutation_test
from evaluation.ranking import Probe, rank_models
from evaluation.report import Report, write_report
from tracking.tank import Tank
from tracking.track import Goal

TANK, SCORING = Tank.parse("100x100"), Scoring()


@pytest.fixture
def fish(circling, rng):
    """n individuals that differ in speed and in the size of their circle."""

    def draw(n, speed=9.0, **fields):
        traits = zip(rng.normal(speed, 1, n), rng.normal(30, 3, n), strict=True)
        tracks = (circling(s, 4, radius, name=f"t{rng.integers(10**9)}", **fields) for s, radius in traits)
        return [summarise(track, SCORING) for track in tracks]

    return draw


def test_the_true_model_wins_and_sits_near_its_floor(fish, rng):
    probe = Probe("p", fish(18), {"fast": fish(72, 13), "true": fish(72)})
    ranking = rank_models([probe], TANK, SCORING, rng)
    best, other = ranking.standings
    assert ranking.winner == "true"
    assert best.low <= best.floor <= best.high < other.score
    assert best.p_best > 0.99
    assert best.score == pytest.approx(np.mean(list(best.by_family.values())))
    assert "goal reaching" not in best.by_family
    assert "“goal reaching” is dropped for every model" in ranking.notes[0]

    gap = next(g for g in ranking.gaps if (g.model, g.metric, g.level) == ("fast", "speed_cm_s", "per_trial"))
    real, simulated = ([t.values["speed_cm_s"] for t in side] for side in (probe.real, probe.simulated["fast"]))
    assert gap.gap == pytest.approx(wasserstein_distance(real, simulated))
    assert gap.scale == pytest.approx(np.std(real))


def test_two_copies_of_a_wrong_model_rarely_give_a_winner(fish, rng):
    bank, winners = fish(600, 11), 0
    for _ in range(20):
        a, b = rng.permutation(np.array(bank))[:96].reshape(2, -1)
        winners += rank_models([Probe("p", fish(12), {"a": a, "b": b})], TANK, SCORING, rng).winner is not None
    assert winners <= 3


def test_repeating_an_animal_does_not_narrow_the_interval(fish, rng):
    real, models = fish(6), {"m": fish(120, 11)}
    once, repeated = (rank_models([Probe("p", real * n, models)], TANK, SCORING, rng).standings[0] for n in (1, 5))
    assert repeated.high - repeated.score == pytest.approx(once.high - once.score, rel=0.15)


def test_permutation_test(fish, rng):
    assert permutation_test(fish(18), fish(60), TANK, SCORING, 499, rng)[1] > 0.01
    assert permutation_test(fish(18), fish(60, 12), TANK, SCORING, 499, rng)[1] < 0.01


def test_the_report_says_what_it_rests_on_and_keeps_text_as_text(fish, rng, tmp_path):
    name = "=<script>$x^{$</script>"
    probes = [Probe(name, fish(4, origin="mock", condition=name), {name: fish(8), "b": fish(8, 12)}, loop="open")]
    ranking = rank_models(probes, TANK, SCORING, rng)
    provenance = {"robofish_version": "1", "seed": 0, "window_s": 30, "models": [{"name": name, "credit": name}]}
    write_report(tmp_path, Report(ranking, None, TANK, SCORING, [name], [name], provenance))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "http:" not in page
    assert "mock trials" in page and "open loop" in page
    stored = json.loads((tmp_path / "ranking.json").read_text("utf-8"))
    assert stored["format"] == 1
    assert {"model", "score", "low", "high", "p_best"} <= stored["ranking"][0].keys()
    with (tmp_path / "trials.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["condition"] for row in rows] == ["'" + name] * 4
    assert rows[0]["goals_per_min"] == ""
    assert "nan" not in (tmp_path / "gaps.csv").read_text("utf-8")


def test_fish_that_reach_no_goal_count_against_a_model_that_does(fish, rng):
    never, often = (Goal(0, 0, 0, None),), (Goal(0, 0, 0, 2), Goal(0, 0, 2, None))
    probe = Probe("p", fish(6, goals=never), {"eager": fish(12, goals=often), "aloof": fish(12, goals=never)})
    aloof, eager = rank_models([probe], TANK, SCORING, rng).standings
    assert (aloof.model, aloof.by_family["goal reaching"]) == ("aloof", 0)
    assert 1 < eager.by_family["goal reaching"] < 30
