import numpy as np
import pytest
from scipy import stats

from evaluation.stats.counterfactual import Case, Doubt, Finding, Outcome, counterfactual

CONDITIONS = ["a", "b"]


def study(real, model, rng, animals=10, held_out=10, sd=0.2, learnt=()):
    """One metric of scale 1. `real` and `model` give its mean in each condition; `model` may be a function."""
    values = {name: rng.normal(mean, sd, animals) for name, mean in real.items()}
    model = model(values) if callable(model) else model
    cases = [
        Case(f"{name}{i}", name, i < held_out, {"x": x}, {c: [{"x": rng.normal(m, 0.02)}] for c, m in model.items()})
        for name, own in values.items()
        for i, x in enumerate(own)
    ]
    return counterfactual(cases, list(model), learnt, {"x": 1.0}, rng)


def limits(estimate):
    return estimate.mean - estimate.half_width(), estimate.mean + estimate.half_width()


def test_intervals_are_students_over_animals_however_many_recordings_each_has(rng):
    found = study({"a": 0, "b": 1}, {"a": 0, "b": 1}, rng)
    a, b = ([case for case in found.cases if case.condition == name] for name in CONDITIONS)
    real, before, after = np.array([[c.real["x"], c.simulated["a"][0]["x"], c.simulated["b"][0]["x"]] for c in a]).T
    for cases in found.cases, [*found.cases, *a[:1] * 5]:
        again = counterfactual(cases, CONDITIONS, [], {"x": 1.0}, rng)
        assert limits(again.levels[0].real) == pytest.approx(stats.ttest_1samp(real, 0).confidence_interval())
        assert limits(again.checks[0].miss) == pytest.approx(stats.ttest_rel(before, real).confidence_interval())
        assert limits(again.changes[0].predicted) == pytest.approx(stats.ttest_rel(after, before).confidence_interval())
    welch = stats.ttest_ind([case.real["x"] for case in b], real, equal_var=False).confidence_interval()
    assert limits(found.changes[0].real) == pytest.approx(welch, abs=0.02)


@pytest.mark.parametrize(
    ("real", "predicted", "finding", "doubts"),
    [
        (1, 1, Finding.CONFIRMED, []),
        (0, 0, Finding.NONE, []),
        (1, 0, Finding.CONTRADICTED, [Doubt.NOT_REPRODUCED, Doubt.CONTRADICTED]),
        (0, 1, Finding.CONTRADICTED, [Doubt.NOT_REPRODUCED, Doubt.CONTRADICTED]),
        (0.4, 0.2, Finding.CONTRADICTED, [Doubt.CONTRADICTED]),  # each mean is within the tolerance
    ],
)
def test_a_prediction_is_judged_by_the_real_change(real, predicted, finding, doubts, rng):
    found = study({"a": 0, "b": real}, {"a": 0, "b": predicted}, rng, sd=0.05)
    assert (found.changes[0].finding, list(found.doubts)) == (finding, doubts)
    assert found.changes[0].predicted.mean == pytest.approx(predicted, abs=0.03)


def test_a_right_change_does_not_excuse_a_wrong_level(rng):
    found = study({"a": 0, "b": 1}, {"a": -0.6, "b": 0.4}, rng)
    assert found.changes[0].finding is Finding.CONFIRMED and found.doubts == {Doubt.NOT_REPRODUCED: CONDITIONS}


def test_a_model_that_learnt_a_chance_difference_claims_it_no_more_often_than_chance(rng):
    def claims(learnt):
        def means(values):
            return {name: own.mean() for name, own in values.items()}

        found = [study({"a": 0, "b": 0}, means, rng, sd=0.5, learnt=learnt) for _ in range(40)]
        return np.mean([one.changes[0].finding is not Finding.NONE for one in found])

    assert claims(CONDITIONS) <= 0.1 and claims([]) > 0.6


def test_a_model_that_fits_only_its_training_animals_is_off_on_the_held_out_ones(rng):
    cases = [
        Case(str(i), "a", i < 3, {"x": 2.0 * (i < 3) + rng.normal(0, 0.1)}, {"a": [{"x": 0.0}]}) for i in range(30)
    ]
    held_out, everyone = counterfactual(cases, ["a"], [], {"x": 1.0}, rng).checks
    assert (held_out.held_out, held_out.miss.animals, held_out.outcome) == (True, 3, Outcome.OFF)
    assert (everyone.miss.animals, everyone.outcome) == (30, Outcome.CLOSE)


@pytest.mark.parametrize(
    ("options", "doubts"),
    [
        ({"held_out": 2}, {}),
        ({"held_out": 1}, {Doubt.FEW_HELD_OUT: CONDITIONS}),
        ({"held_out": 0}, {Doubt.FEW_HELD_OUT: CONDITIONS}),
        ({"animals": 2}, {Doubt.FEW_ANIMALS: CONDITIONS}),
    ],
)
def test_a_right_model_is_not_trusted_on_too_few_animals(options, doubts, rng):
    assert study({"a": 0, "b": 1}, {"a": 0, "b": 1}, rng, **options).doubts == doubts


@pytest.mark.parametrize(("miss", "outcome"), [(0.25, Outcome.CLOSE), (0.5, Outcome.UNCERTAIN), (0.8, Outcome.OFF)])
def test_animals_that_differ_widely_excuse_a_miss_only_up_to_twice_the_tolerance(miss, outcome, rng):
    cases = [Case(str(x), "a", True, {"x": x}, {"a": [{"x": miss}]}) for x in (-1.0, 0.0, 1.0)]
    assert [check.outcome for check in counterfactual(cases, ["a"], [], {"x": 1.0}, rng).checks] == [outcome]


def test_a_condition_without_recordings_is_a_doubt_only_if_the_model_should_have_learnt_it(rng):
    tried, learnt = (study({"a": 0}, {"a": 0, "b": 1}, rng, learnt=names) for names in ([], CONDITIONS))
    assert (tried.changes[0].finding, tried.changes[0].real, tried.doubts) == (Finding.UNTESTED, None, {})
    assert learnt.doubts == {Doubt.NOT_RECORDED: ["b"]}
