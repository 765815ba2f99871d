import dataclasses
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import find_differing_keys, make_dataset, make_images, make_vectors, train_tiny_run

from probgan_tf.config.parts import NO_PARTS
from probgan_tf.errors import FeatureError
from probgan_tf.storage.checkpoints import find_checkpoint, read_checkpoint
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.periodic_evaluation import PeriodicEvaluator

pytestmark = pytest.mark.slow

RUN = RunDirectory(Path("run"))


def test_evaluation_logs_scores_and_keeps_best_without_affecting_training(tiny_inception):
    settings = {"steps": 7, "eval_num": 30, "learning_rate": 0.05}
    train_tiny_run(make_images(), eval_every=2, **settings)
    records = list(RUN.read_scalars())
    assert [record["step"] for record in records] == [2, 4, 6, 7]
    assert "evaluation_inception_generator_2/collapsed" in records[0]
    best_record = max(
        records,
        key=lambda record: (
            record["evaluation_inception/inception_score"]
            - 0.1 * record["evaluation_inception/frechet_distance"]
        ),
    )
    assert RUN.best.list_checkpoints() == [RUN.best.get_checkpoint_path(best_record["step"])]
    unevaluated = train_tiny_run(make_images(), workdir="unevaluated", **settings)
    expected = find_checkpoint(unevaluated.path).arrays
    assert not find_differing_keys(find_checkpoint(RUN.root).arrays, expected)


def test_best_score_persists_and_is_recomputed_for_another_protocol(reference_run, monkeypatch):
    pending_scores = []
    monkeypatch.setattr(
        PeriodicEvaluator,
        "_compute_scores",
        lambda *_: SimpleNamespace(selection_score=pending_scores.pop(0), generators=()),
    )

    def evaluate_after_resume(step, scores, eval_num):
        """Evaluates `step` with a new evaluator, and returns the best checkpoint's step."""
        pending_scores.extend(scores)
        checkpoint = read_checkpoint(reference_run.get_checkpoint_path(step))
        config = dataclasses.replace(checkpoint.config, eval_num=eval_num)
        dataset = make_dataset(make_vectors())
        evaluator = PeriodicEvaluator(config, dataset, RUN.best, threading.Event(), NO_PARTS)
        evaluator.evaluate_and_save_best(None, lambda: checkpoint)
        assert not pending_scores
        (path,) = RUN.best.list_checkpoints()
        return read_checkpoint(path).step

    assert evaluate_after_resume(2, [5], eval_num=30) == 2
    assert evaluate_after_resume(4, [4], eval_num=30) == 2
    # The stored checkpoint is evaluated again first, and now scores -10.
    assert evaluate_after_resume(6, [-10, -9], eval_num=20) == 6


@pytest.mark.usefixtures("eager_training")
@pytest.mark.usefixtures("eager_training")
def test_signal_cancels_evaluation_until_resume(train_one_layer_run, monkeypatch):
    compute_scores = PeriodicEvaluator._compute_scores

    def compute_scores_after_signal(evaluator, sample_generator):
        signal.raise_signal(signal.SIGTERM)
        return compute_scores(evaluator, sample_generator)

    settings = {"steps": 2, "eval_every": 2, "eval_num": 30}
    with monkeypatch.context() as patch:
        patch.setattr(PeriodicEvaluator, "_compute_scores", compute_scores_after_signal)
        assert train_one_layer_run(make_vectors(), **settings).step == 2
    assert not RUN.best.list_checkpoints()
    train_one_layer_run(make_vectors(), **settings)
    (record,) = RUN.read_scalars()
    assert "evaluation/frechet_distance" in record
    assert find_checkpoint(RUN.best.root).step == 2


@pytest.mark.usefixtures("eager_training")
def test_feature_extractor_is_loaded_before_first_step_and_only_for_evaluation(offline):
    with pytest.raises(FeatureError, match="Inception"):
        train_tiny_run(make_images(), steps=2, eval_every=2)
    assert not RUN.scalars_path.exists()
    assert train_tiny_run(make_images(), steps=2).step == 2
