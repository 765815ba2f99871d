import json
from pathlib import Path

import pytest

from probgan_tf.experiments.report import Verdict
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.experiments.trial import Trial
from probgan_tf.experiments.width import WIDTH

LOSSES = {
    8: {"generator": [9, 3], "discriminator": [0, 4]},
    12: {"generator": [9, 2], "discriminator": [0, 2]},
    16: {"generator": [9, 1], "discriminator": [4, 5]},
}


def test_report_and_figure_match_manual_calculation(run_smoke_experiment, monkeypatch):
    trials = [
        {"width": width, "seed": seed, "steps": [1, 2], **losses}
        for seed in (1, 2)
        for width, losses in LOSSES.items()
    ]
    monkeypatch.setattr(ExperimentRunner, "run_trials", lambda *_: trials)
    output = run_smoke_experiment("width")
    assert "| 8 | 3.000 ± 0.000 | 4.000 ± 0.000 | 2.000 ± 0.000 | 0.47 at width 64 |" in output.page
    # The standard deviations of the discriminator loss are 2, 1 and 0.5.
    claims = WIDTH.build_report(output.result).claims
    assert [(claim.measurement.split(": ")[1].split()[0], claim.verdict) for claim in claims] == [
        ("+2.000", Verdict.HOLDS),
        ("-1.000", Verdict.FAILS),
        ("+1.000", Verdict.HOLDS),
    ]
    figure = output.figures["width-losses.png"]
    for axes, network in zip(figure.axes, ("generator", "discriminator"), strict=True):
        assert {line.get_label(): list(line.get_ydata()) for line in axes.lines} == {
            f"width {width}": losses[network] for width, losses in LOSSES.items()
        }


@pytest.mark.slow
@pytest.mark.usefixtures("train_first_trial_only")
def test_smoke_run_records_logged_losses_and_repeat_trains_nothing(
    run_smoke_experiment, monkeypatch
):
    output = run_smoke_experiment("width")
    (scalars_path,) = Path("out/trials").rglob("scalars.jsonl")
    records = [json.loads(line) for line in scalars_path.read_text().splitlines()]
    first_trial = output.result["trials"][0]
    assert first_trial["steps"] == [1, 2, 3, 4]
    for network in ("generator", "discriminator"):
        expected = [record[f"loss/{network}"] for record in records]
        assert first_trial[network] == pytest.approx(expected, abs=1e-4)  # rounded to 4 decimals
    monkeypatch.delattr(Trial, "train")
    repeated = run_smoke_experiment("width")
    assert (repeated.result, repeated.page) == (output.result, output.page)
