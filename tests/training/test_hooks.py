from pathlib import Path

import numpy as np
import pytest
from helpers import make_vectors

import probgan_tf
from probgan_tf.errors import RunError
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training import hooks
from probgan_tf.training.periodic_evaluation import PeriodicEvaluator

pytestmark = pytest.mark.slow

RUN = RunDirectory(Path("run"))


@pytest.mark.parametrize(
    ("owner", "function_name", "settings", "is_save_due"),
    [
        (hooks, "draw_training_preview", {"checkpoint_every": 2}, True),
        (hooks, "draw_training_preview", {}, False),
        (PeriodicEvaluator, "evaluate_and_save_best", {"eval_every": 2}, True),
    ],
    ids=["preview_after_save", "preview", "evaluation"],
)
@pytest.mark.usefixtures("eager_training")
def test_failing_hook_leaves_a_checkpoint(
    owner, function_name, settings, is_save_due, train_one_layer_run, monkeypatch
):
    was_saved_before_hook = []

    def raise_error(*_):
        was_saved_before_hook.append(RUN.get_checkpoint_path(2).exists())
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(owner, function_name, raise_error)
    with pytest.raises(RunError, match=r"step 2 .*SVD did not converge"):
        train_one_layer_run(make_vectors(), sample_every=2, **settings)
    assert was_saved_before_hook == [is_save_due]
    assert probgan_tf.load("run").step == 2


def read_run_outputs(run):
    names = ("step", "loss/generator", "evaluation/frechet_distance")
    records = [[record.get(name) for name in names] for record in run.read_scalars()]
    return records, probgan_tf.load(run.best.root).step, run.preview_path.read_bytes()


def test_resume_repeats_hooks_that_a_kill_interrupted(reference_run, monkeypatch):
    """The process exits in the first evaluation, and again in the one after the final step."""
    evaluate_and_save_best = PeriodicEvaluator.evaluate_and_save_best
    exit_steps = [2, 6]

    def evaluate_or_exit(evaluator, sample_generator, build_checkpoint):
        if (step := build_checkpoint().step) in exit_steps:
            assert RUN.get_checkpoint_path(step).exists()
            exit_steps.remove(step)
            raise SystemExit
        return evaluate_and_save_best(evaluator, sample_generator, build_checkpoint)

    monkeypatch.setattr(PeriodicEvaluator, "evaluate_and_save_best", evaluate_or_exit)
    for _ in range(2):
        with pytest.raises(SystemExit):
            probgan_tf.train(config=reference_run.config_path, workdir="run")
    probgan_tf.train(workdir="run")
    assert read_run_outputs(RUN) == read_run_outputs(reference_run)


@pytest.mark.usefixtures("eager_training")
def test_collapse_monitor_counts_and_names_collapsed_generators(train_one_layer_run, caplog):
    train_one_layer_run(make_vectors(), steps=2, output_gain=1e-4, learning_rate=1e-9)
    (record,) = RUN.read_scalars()
    assert record[hooks.COLLAPSED_COUNT_METRIC] == 3
    assert "0, 1, 2" in caplog.text


@pytest.mark.usefixtures("eager_training")
def test_collapse_monitor_accepts_generators_with_high_variance(train_one_layer_run, caplog):
    train_one_layer_run(make_vectors(1000), steps=7, output_gain=3)
    (record,) = RUN.read_scalars()
    assert record[hooks.COLLAPSED_COUNT_METRIC] == 0
    assert "collapsed" not in caplog.text
