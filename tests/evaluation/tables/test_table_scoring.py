import numpy as np
import pytest
from helpers import make_table

import probgan_tf

TRAINING, HELD_OUT = make_table(600, seed=0), make_table(600, seed=1)


def score_rows(samples, **options):
    return probgan_tf.score(samples, TRAINING, **{"held_out": HELD_OUT} | options)["table"]


def test_new_real_rows_score_like_the_baseline():
    result = score_rows(make_table(600, seed=2), target="income")
    for scores in (result["samples"], result["real"]):
        assert scores["detection_auc"] == pytest.approx(0.5, abs=0.06)
        assert scores["nearest_share"] == pytest.approx(0.5, abs=0.08)
        assert scores["utility"] > 0.97
        assert (scores["exact_copies"], scores["lost_categories"]) == (0, [])


def test_copies_are_reported():
    scores = score_rows(TRAINING[TRAINING.columns[::-1]])["samples"]
    assert scores["exact_copies"] == scores["nearest_share"] == 1


def test_independent_columns_fail_detection_and_utility_but_not_column_errors():
    random = np.random.default_rng(0)
    shuffled = TRAINING.apply(lambda column: column.iloc[random.permutation(600)].array)
    samples, real = map(score_rows(shuffled, target="income").get, ("samples", "real"))
    assert samples["detection_auc"] > 0.65 and samples["utility"] < 0.7
    assert samples["column_error"] == real["column_error"]
    assert samples["pair_error"] > real["pair_error"]


def test_lost_category_is_named():
    result = score_rows(HELD_OUT[HELD_OUT["city"] != "Lima"], held_out=None, target="age")
    assert result["samples"]["lost_categories"] == ["city=Lima"]
    assert (result["utility_metric"], result["samples"]["nearest_share"]) == ("R²", None)


def test_invalid_arguments_raise_errors():
    with pytest.raises(probgan_tf.ProbGANError, match="Did you mean 'income'"):
        score_rows(HELD_OUT, target="incom")
    with pytest.raises(probgan_tf.ProbGANError, match=r"`samples`.*\['age'\]"):
        score_rows(HELD_OUT.drop(columns="age"))


def test_training_rows_are_not_accepted_as_held_out():
    result = score_rows(HELD_OUT, held_out=TRAINING[::-2])
    assert result["num_held_out"] is None and "are training rows" in result["notes"][0]


def test_duplicate_held_out_rows_do_not_bias_the_nearest_share():
    result = score_rows(make_table(600, seed=2), held_out=HELD_OUT.iloc[np.arange(600) % 150])
    for key in ("samples", "real"):
        assert result[key]["nearest_share"] == pytest.approx(0.5, abs=0.12)
