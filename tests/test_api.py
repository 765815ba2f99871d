import inspect
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, find_differing_keys, make_vectors, train_tiny_run

import probgan_tf
from probgan_tf import EarlyStopping, ProbGANError, Progress
from probgan_tf.cli import evaluate, train
from probgan_tf.config.schema import Config


@pytest.mark.slow
def test_import_changes_no_global_state():
    script = """
import logging, os, random, signal, sys, warnings
import probgan_tf
assert "numpy" not in sys.modules
import keras, numpy, scipy.spatial, tensorflow as tf, tensorflow_probability as tfp
tfp.distributions.Normal
def get_state():
    return repr((
        os.environ, random.getstate(), numpy.random.get_state(), warnings.filters,
        logging.root.handlers, logging.root.level, signal.getsignal(signal.SIGINT),
        keras.config.dtype_policy(), keras.saving.get_custom_objects(),
    ))
before = get_state()
from probgan_tf import *
import probgan_tf.training.loop
assert get_state() == before
tf.config.threading.set_intra_op_parallelism_threads(1)  # raises once the runtime has started
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_manual_documents_every_public_name():
    manual = (ROOT / "docs/api.md").read_text()
    methods = [name for name in vars(probgan_tf.Run) if not name.startswith("_")]
    for name in (*probgan_tf.__all__, *set(methods) - {"checkpoint"}):
        assert re.search(rf"`(\w+\.)?{name}\b", manual), name


@pytest.mark.slow
def test_commands_and_api_give_the_same_run_and_scores(capsys):
    np.save("x.npy", make_vectors())
    assert train.main(["--config=smoke", "--dataset=x.npy", "--workdir=command"]) == 0
    run = probgan_tf.train(make_vectors(), config="smoke", progress=False)
    assert run.path == Path("runs/array-probgan_psa-ns-0").absolute()
    assert not find_differing_keys(
        run.checkpoint.arrays, probgan_tf.load("command").checkpoint.arrays
    )
    capsys.readouterr()
    assert evaluate.main(["--ckpt=command", "--num=30", "--json"]) == 0
    distance = json.loads(capsys.readouterr().out)["frechet_distance"]
    assert run.score(num=30)["frechet_distance"] == distance
    apart = probgan_tf.score(run.sample(30).examples, Path("x.npy"), num=30)
    assert apart["frechet_distance"] == distance
    with pytest.raises(ProbGANError, match="`reference`"):
        probgan_tf.load(run.path).score()


@pytest.mark.slow
def test_concurrent_runs_match_sequential_runs():
    def train_arrays(seed, prefix):
        return train_tiny_run(
            make_vectors(), seed=seed, workdir=f"{prefix}{seed}"
        ).checkpoint.arrays

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(train_arrays, (1, 2), ("together",) * 2))
    for seed, arrays in zip((1, 2), together, strict=True):
        assert not find_differing_keys(arrays, train_arrays(seed, "alone"))


@pytest.mark.slow
def test_callback_saves_when_it_stops_or_raises(eager_training):
    seen = []
    callbacks = [seen.append, lambda progress: progress.step == 4]
    assert train_tiny_run(make_vectors(), log_every=2, callbacks=callbacks).step == 4
    assert [progress.step for progress in seen] == [2, 4]
    assert "loss/generator" in seen[0].scalars
    with pytest.raises(KeyError):
        train_tiny_run(
            make_vectors(), log_every=2, callbacks=[lambda progress: progress.scalars["typo"]]
        )
    assert probgan_tf.load("run").step == 6


def test_early_stopping_waits_for_its_patience():
    stop, config = EarlyStopping(2), Config(eval_every=1, features="resnet18")
    answers = [
        stop(Progress(config, step, {"evaluation_resnet18/frechet_distance": value}))
        for step, value in [(1, 5), (2, 6), (3, 4), (4, 4), (5, 7), (1, 9), (2, 9)]
    ]
    assert answers == [False, False, False, False, True, False, False]


def test_early_stopping_monitors_the_score_that_selects_the_best_checkpoint():
    stop, config = EarlyStopping(1), Config(eval_every=1)
    names = ("evaluation_inception/frechet_distance", "evaluation_inception/inception_score")
    answers = [
        stop(Progress(config, step, dict(zip(names, values, strict=True))))
        for step, values in enumerate([(30, 5), (31, 6), (29, 5)], 1)
    ]
    assert answers == [False, False, True]


@pytest.mark.slow
def test_early_stopping_ends_a_run_without_improvement(eager_training):
    run = train_tiny_run(
        make_vectors(), eval_every=2, eval_num=40, learning_rate=1e-12, callbacks=[EarlyStopping(2)]
    )
    assert run.step == probgan_tf.load(run.path / "best").step + 2 * 2 < run.config.steps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stpes": 3}, "Did you mean 'steps'"),
        ({"images": 3}, "Unknown setting"),
        ({"objective": "custom"}, r"Parts\(objective="),
        ({"callbacks": [EarlyStopping()], "log_every": 1}, "eval_every"),
        ({"callbacks": [EarlyStopping(scalar="loss")], "sample_every": 1}, "loss/generator"),
    ],
)
@pytest.mark.slow
def test_invalid_arguments_are_named(arguments, message, eager_training):
    with pytest.raises(ProbGANError, match=message):
        train_tiny_run(make_vectors(), **arguments)


def test_public_signatures_can_be_inspected():
    members = [getattr(probgan_tf, name) for name in probgan_tf.__all__ if name != "ProbGANError"]
    methods = [method for _, method in inspect.getmembers(probgan_tf.Run, inspect.isfunction)]
    assert all(inspect.signature(member).parameters for member in [*members, *methods])
