import itertools

import pytest

from probgan_tf.config.choices import MethodName, ObjectiveName
from probgan_tf.experiments.report import Verdict
from probgan_tf.experiments.synthetic import SYNTHETIC


def build_trials(objectives=tuple(ObjectiveName), baseline_hit_ratio=0.8):
    """With `mm`, `bgan` misses a mode on seed 1 and has a cover error of 6 instead of 4."""

    def build_trial(seed, objective, method):
        is_baseline = method in ("gan", "mgan")
        is_degraded = (method, objective) == ("bgan", "mm")
        misses_mode = is_degraded and seed == 1
        cover_error = 1 if method == "probgan_psa" else 6 if is_degraded else 4
        return {
            **{"method": method, "objective": objective, "seed": seed},
            "hit_ratio": baseline_hit_ratio if is_baseline else 1,
            "hit_distance": 6 if is_baseline else 4,
            "cover_error": None if misses_mode else cover_error,
            "cover_error_of_covered": cover_error,
            "covered_modes": 9 if misses_mode else 10,
            "inside_share": 0.5,
        }

    return list(itertools.starmap(build_trial, itertools.product((1, 2), objectives, MethodName)))


def build_report(trials):
    return SYNTHETIC.build_report({"settings": {"config": "paper", "steps": 1}, "trials": trials})


def test_table_brackets_cover_errors_where_mode_is_missed():
    table = build_report(build_trials()).blocks[1]
    assert (
        "| `bgan` | `mm` | 9, 10 | 50 ± 0 | 1.000 ± 0.000 | 1.0 | 4.0 ± 0.0 | 5.5 "
        "| ∞ (6.00 ± 0.00) | ∞ (1.73) |"
    ) in table
    for published_cell in ("∞ (12.07)", "∞ (4.25)", "1.76"):
        assert f"| 4.00 ± 0.00 | {published_cell} |" in table


def test_claims_match_manual_calculation():
    claims = build_report(build_trials(baseline_hit_ratio=0.797)).claims
    assert [(claim.measurement.split(": ")[1].split()[0], claim.verdict) for claim in claims] == [
        ("+0.203", Verdict.FAILS),  # the paper's mean gain is 0.20375
        ("+2.00", Verdict.FAILS),  # the paper claims 17
        ("+0.83", Verdict.HOLDS),
        ("10,", Verdict.HOLDS),
        ("+1.00", Verdict.HOLDS),  # the excess is 5 with `mm`, and 3 with the other three
        ("+3.00", Verdict.HOLDS),
    ]


@pytest.mark.parametrize(("hit_ratio", "expected_verdict_count"), [(0.84, 0), (0.85, 5)])
def test_verdicts_need_baselines_at_published_hit_ratio(hit_ratio, expected_verdict_count):
    """Table 2's mean for GAN and MGAN with `mm` and `ns` is 0.8425."""
    claims = build_report(build_trials(["mm", "ns"], hit_ratio)).claims
    assert sum(claim.verdict != Verdict.UNTESTABLE for claim in claims) == expected_verdict_count
    assert claims[-1].measurement.startswith("Not measured")


def test_diverged_trial_affects_only_claims_that_depend_on_it():
    trials, tags = build_trials(), {"method": "bgan", "objective": "mm", "seed": 1}
    trials[2] = {**tags, "diverged_at_step": 5}
    report = build_report(trials)
    assert "| `bgan` | `mm` | diverged, 10 | 50 (1 diverged) |" in report.blocks[1]
    assert [claim.verdict for claim in report.claims] == [Verdict.UNTESTABLE] * 5 + [Verdict.HOLDS]


@pytest.mark.slow
@pytest.mark.usefixtures("train_first_trial_only")
def test_smoke_run_plots_hit_sets_of_each_method(run_smoke_experiment):
    output = run_smoke_experiment("synthetic")
    for trial in output.result["trials"]:
        assert f"| `{trial['method']}` | `ns` | {trial['covered_modes']} |" in output.page
    first_column = output.figures["synthetic-ns.png"].axes[::10]
    assert [axes.get_ylabel() for axes in first_column] == ["gan", "probgan_psa"]
    assert output.page.count(f"| {Verdict.UNTESTABLE} |") == 1
