import functools
import shutil
from pathlib import Path

import pytest

from probgan_tf import api
from probgan_tf.experiments import ablations, runner
from probgan_tf.experiments.process_pool import run_in_processes
from probgan_tf.experiments.report import Verdict


def build_report(experiment, curves):
    """Returns the report on two identical seeds, given each variant's divergences."""
    trials = [
        {"arm": variant, "seed": seed, "divergence": curve, "floor": 0.01}
        for seed in (1, 2)
        for variant, curve in curves.items()
    ]
    return experiment.build_report({"settings": {"steps": 3}, "trials": trials})


def test_latent_prior_report_matches_manual_calculation():
    curves = {"normal": [0.8, 0.2, 0.1], "uniform": [0.4, 0.4, 0.1]}
    report = build_report(ablations.LATENT_PRIOR, curves)
    assert "| normal | 0.8000 ± 0.0000 | 0.1000 ± 0.0000 | 0.1000 ± 0.0000 |" in report.blocks[1]
    # The advantage is log 2 at first and 0 at the end. The last changes are 0.1 and 0.3.
    means = [claim.measurement.split(": ")[1].split()[0] for claim in report.claims]
    assert means == ["+0.69", "+0.69", "+0.2000"]
    assert {claim.verdict for claim in report.claims} == {Verdict.HOLDS}


@pytest.mark.parametrize(
    ("experiment", "curves", "expected_verdicts"),
    [
        (
            ablations.WEIGHT_PRIOR,
            {"normal": [0.4, 0.2, 0.1], "uniform": [0.5, 0.4, 0.4]},
            [Verdict.FAILS, Verdict.UNTESTABLE],  # there is no advantage that could shrink
        ),
        (
            ablations.REVERSAL,
            {"normal": [0.8, 0.2, 0.1], "reversal": [0.4, 0.2, 0.2]},
            [Verdict.FAILS, Verdict.HOLDS],
        ),
        (
            ablations.DEPTH,
            {"2 layers": [0.4, 0.2, 0.2], "4 layers": [0.8, 0.2, 0.1]},
            [Verdict.HOLDS],
        ),
    ],
    ids=["weight_prior", "reversal", "depth"],
)
def test_verdicts_favour_lower_divergence(experiment, curves, expected_verdicts):
    assert [claim.verdict for claim in build_report(experiment, curves).claims] == expected_verdicts


@pytest.mark.slow
def test_interrupted_smoke_run_resumes_in_worker_process(
    run_reproduce, run_smoke_experiment, monkeypatch
):
    with monkeypatch.context() as patch:
        callbacks = [lambda progress: progress.step == 1]
        patch.setattr(api, "train", functools.partial(api.train, log_every=1, callbacks=callbacks))
        assert run_reproduce("reversal") == 130
    assert not list(Path("out").rglob("*.json"))
    (interrupted_directory,) = Path("out/trials/reversal").iterdir()

    requested_counts = []

    def run_in_one_process(tasks, process_count):
        """Saves a second import of TensorFlow. test_process_pool.py covers parallel workers."""
        requested_counts.append(process_count)
        run_in_processes(tasks, 1)

    monkeypatch.setattr("os.cpu_count", lambda: 1)  # more threads would compete with other tests
    monkeypatch.setattr(runner, "run_in_processes", run_in_one_process)
    output = run_smoke_experiment("reversal", "--jobs=2")
    assert requested_counts == [2]
    resumed_trials = output.result["trials"]
    assert [trial["steps"] for trial in resumed_trials] == [[2, 4], [2, 4]]
    *variant_lines, _ = output.figures["reversal-divergence.png"].axes[0].lines
    assert {line.get_label(): list(line.get_ydata()) for line in variant_lines} == {
        trial["arm"]: trial["divergence"] for trial in resumed_trials
    }

    shutil.rmtree(interrupted_directory)
    uninterrupted, cached = run_smoke_experiment("reversal").result["trials"]
    # A worker may use another number of threads, which changes the rounding.
    assert resumed_trials[0]["divergence"] == pytest.approx(uninterrupted["divergence"], rel=1e-2)
    assert resumed_trials[1] == cached
