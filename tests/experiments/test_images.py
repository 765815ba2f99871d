import itertools
from pathlib import Path

import numpy as np
import pytest

from probgan_tf.config.choices import MethodName, ObjectiveName
from probgan_tf.experiments.images import IMAGES
from probgan_tf.experiments.report import Verdict


@pytest.mark.parametrize(
    ("features", "expected_header", "is_comparable", "expected_verdict"),
    [
        ("inception", "| FID | IS |", True, Verdict.HOLDS),
        (
            "inception_torchvision",
            "| FID (torchvision) | IS (torchvision) |",
            False,
            Verdict.UNTESTABLE,
        ),
    ],
)
def test_report_matches_manual_calculation(
    features, expected_header, is_comparable, expected_verdict
):
    fids = {"gan": 30, "mgan": 32, "bgan": 23, "probgan_gma": 27, "probgan_psa": 25}
    trials = [
        {
            **{"data": "cifar10", "objective": "ns", "method": method, "seed": seed},
            **{"frechet_distance": fid, "inception_score": 7, "recall": 0.5},
            "collapsed": 0 if method == "probgan_psa" else 1,
        }
        for seed in (1, 2)
        for method, fid in fids.items()
    ]
    report = IMAGES.build_report(
        {
            "scale": "paper",
            "settings": {"config": "paper"},
            "scoring": {"features": features, "num": 50_000},
            "data": ["`cifar10`"],
            "comparable": is_comparable,
            "rates": {},
            "tuning": [],
            "trials": trials,
        }
    )
    row = "| `gan` | 30.0 ± 0.0 | 7.00 ± 0.00 | 0.500 ± 0.000 | FID 27.68, IS 7.21 |"
    assert row in report.blocks[-1] and expected_header in report.blocks[-1]
    *ranking_claims, minimax_claim, collapse_claim, fid_claim = report.claims
    assert minimax_claim.verdict == Verdict.UNTESTABLE  # only `ns` was run
    reductions = [claim.measurement.split(": ")[1].split()[0] for claim in ranking_claims]
    assert reductions == ["+5.0", "+7.0", "-2.0", "+6.0"]
    # An FID of 25 is within 10% of the published 23.55.
    assert collapse_claim.verdict == fid_claim.verdict == expected_verdict


def build_four_objective_result(features, scale):
    """Every distance is 30, except that `bgan` gains 4 with `mm` and 2 with `wgan`."""
    increases = {("bgan", "mm"): 4, ("bgan", "wgan"): 2}
    trials = [
        {
            **{"data": "cifar10", "objective": objective, "method": method, "seed": seed},
            "frechet_distance": 30 + increases.get((method, objective), 0),
            **{"inception_score": 7, "recall": 0.5, "collapsed": 0},
        }
        for seed, objective, method in itertools.product((1, 2), ObjectiveName, MethodName)
    ]
    return {
        **{"experiment": "images", "scale": scale, "figures": [], "data": ["`cifar10`"]},
        **{"settings": {"config": "paper"}, "scoring": {"features": features, "num": 1000}},
        **{"comparable": False, "rates": {}, "tuning": [], "trials": trials},
    }


def test_minimax_claim_compares_excess_distance_between_objectives():
    claim = IMAGES.build_report(build_four_objective_result("inception", "paper")).claims[-3]
    assert claim.statement.startswith("Section 5.2")
    assert claim.measurement.endswith("+3.0 [+3.0, +3.0]") and claim.verdict == Verdict.HOLDS


@pytest.mark.parametrize(
    ("features", "expected_flag"),
    [("inception_torchvision", ""), ("resnet18", " --features=resnet18")],
)
def test_page_command_selects_features_of_results(features, expected_flag):
    result = build_four_objective_result(features, "cpu")
    assert f"--scale=cpu{expected_flag}`" in IMAGES.build_report(result).format_page(result)


@pytest.mark.slow
@pytest.mark.usefixtures("train_first_trial_only")
def test_smoke_run_draws_one_row_for_each_generator(run_smoke_experiment):
    output = run_smoke_experiment("images")
    figure = output.figures["images-cifar10-ns.png"]
    for axes, trial in zip(figure.axes, output.result["trials"], strict=True):
        assert f"| `{axes.get_title()}` | {trial['frechet_distance']:.1f} |" in output.page
        (path,) = Path("out/trials/images").glob(f"*-{trial['method']}-*/arrays.npz")
        with np.load(path) as arrays:
            samples = arrays["images"]
        # Sample 1 is the second generator's first. The 8 px images are 2 px apart.
        np.testing.assert_array_equal(axes.images[0].get_array()[10:18, :8], samples[1])
