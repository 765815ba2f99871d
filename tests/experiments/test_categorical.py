import json

import numpy as np
import pytest
from helpers import ROOT

from probgan_tf.experiments.categorical import CATEGORICAL
from probgan_tf.experiments.report import Verdict


@pytest.mark.slow
def test_smoke_run_plots_its_distances_and_samples_published_problems(run_smoke_experiment):
    output = run_smoke_experiment("categorical")
    published = json.loads((ROOT / "docs/results/categorical.json").read_text())
    for setup, lower_bounds in published["floors"].items():
        assert output.result["floors"][setup] == pytest.approx(lower_bounds[:2], abs=1e-8)
    assert output.result["initial_distances"]["ideal"] == pytest.approx([0, 0], abs=1e-12)
    # The first four trials and the first axes are the published setup with `mm`.
    *model_lines, _ = output.figures["categorical-distance.png"].axes[0].lines
    expected = [np.mean(trial["l1"]) for trial in output.result["trials"][:4]]
    assert [line.get_ydata()[-1] for line in model_lines] == pytest.approx(expected)
    for axes in output.figures["categorical-example.png"].axes:
        assert sum(bar.get_height() for bar in axes.patches) == pytest.approx(1)


def test_report_compares_each_model_with_probgan():
    distances = {"A": [0.3, 0.3], "B": [0.2, 0.4], "C": [0.0, 0.0], "D": [0.0005, 0.0005]}
    setups = ("paper", "reachable", "symmetric", "inside", "ideal")
    trials = [
        {"setup": setup, "objective": objective, "model": model, "l1": values}
        for setup in setups
        for objective in ("mm", "ns")
        for model, values in distances.items()
    ]
    floors = {setup: [0, 0] for setup in setups}
    initial_distances = {setup: [0.4, 0.6] for setup in setups}
    report = CATEGORICAL.build_report(
        {
            "iterations": 1,
            "floors": floors,
            "initial_distances": initial_distances,
            "trials": trials,
        }
    )
    assert "| Reachable target | `mm` | 0.500 ± 0.141 | 0.300 ± 0.000 |" in report.blocks[2]
    assert not any(claim.statement.endswith("a reachable target") for claim in report.claims)
    converges, against_a, against_b, against_c, *_, theorem = report.claims
    assert converges.verdict == against_a.verdict == theorem.verdict == Verdict.HOLDS
    assert (against_b.verdict, against_c.verdict) == (Verdict.UNTESTABLE, Verdict.FAILS)
