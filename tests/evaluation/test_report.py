import csv
import json

import pytest

from evaluation.cell import Probe
from evaluation.metrics import Scoring, summarise
from evaluation.ranking import rank_models
from evaluation.report import Report, write_report
from tracking.tank import Tank

TANK, SCORING = Tank.parse("100x100"), Scoring()


@pytest.fixture
def fish(circling, rng):
    """n individuals that differ in speed and in the size of their circle."""

    def draw(n, speed=9.0, **fields):
        traits = zip(rng.normal(speed, 1, n), rng.normal(30, 3, n), strict=True)
        tracks = (circling(s, 4, radius, name=f"t{rng.integers(10**9)}", **fields) for s, radius in traits)
        return [summarise(track, SCORING) for track in tracks]

    return draw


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
