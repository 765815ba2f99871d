import numpy as np
import pytest

from probgan_tf.experiments.report import (
    Claim,
    Report,
    Verdict,
    format_mean_std,
    format_table,
    select_values,
)


@pytest.mark.parametrize(
    ("differences", "effect_size", "expected"),
    [
        ([4, 5, 6], 0, Verdict.HOLDS),
        ([-4, -5, -6], 0, Verdict.FAILS),
        ([-1, 0, 2], 0, Verdict.UNTESTABLE),
        ([-1, 0, 2], 10, Verdict.FAILS),
        ([4, 5, 6], 10, Verdict.FAILS),
        ([9], 0, Verdict.UNTESTABLE),
        ([1, 2, np.inf], 0, Verdict.UNTESTABLE),
        ([5, 5, np.nan], 0, Verdict.UNTESTABLE),
    ],
)
def test_claim_verdict_follows_confidence_interval(differences, effect_size, expected):
    assert (
        Claim.from_paired_differences("", "", differences, ".1f", effect_size).verdict == expected
    )


def test_claim_interval_matches_t_table():
    """With two degrees of freedom, the half-width is 2.920 / sqrt(3) = 1.686."""
    claim = Claim.from_paired_differences("", "Gain", [4, 5, 6], ".2f")
    assert claim.measurement == "Gain: +5.00 [+3.31, +6.69]"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3], "2.0 ± 1.0"),
        ([4], "4.0"),
        ([1, np.inf], "∞"),
        ([1, 2, 3, np.nan], "2.0 ± 1.0 (1 diverged)"),
        ([np.nan], "diverged"),
    ],
)
def test_format_mean_std_uses_sample_standard_deviation(values, expected):
    assert format_mean_std(np.array(values), ".1f") == expected


def test_select_values_filters_by_tags_and_reads_null_as_infinity():
    trials = [{"seed": 1, "error": 2}, {"seed": 2, "error": 3}, {"seed": 1, "error": None}]
    assert select_values(trials, "error", seed=1).tolist() == [2, np.inf]


def test_select_values_gives_diverged_trial_nan_in_shape_of_others():
    trials = [{"seed": 1, "diverged_at_step": 3}, {"seed": 2, "curve": [4, 5]}]
    np.testing.assert_array_equal(select_values(trials, "curve"), [[np.nan, np.nan], [4, 5]])
    assert select_values(trials, "curve", seed=1).shape == (1, 2)


def test_page_contains_title_command_tables_and_figures():
    table = format_table(("Width", "Loss"), [(8, 0.5)])
    report = Report("Title", "1 seed", [table], [Claim("Statement", "0.5", Verdict.HOLDS)])
    page = report.format_page({"experiment": "width", "scale": "cpu", "figures": ["loss.png"]})
    title, command, results, claims, _, figure = page.split("\n\n")
    assert (title, figure) == ("# Title", "![loss](loss.png)\n")
    assert "`probgan reproduce --experiment=width --scale=cpu` (1 seed)" in command
    assert results == "| Width | Loss |\n|---|---|\n| 8 | 0.5 |"
    assert claims.splitlines()[-1] == "| Statement | 0.5 | holds |"
