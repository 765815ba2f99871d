"""Tables through the API and the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import TINY_SETTINGS, make_table, make_vectors, train_tiny_run

import probgan_tf
from probgan_tf.cli import evaluate, predict, sample
from probgan_tf.data.readers.table_files import read_table_file
from probgan_tf.storage.checkpoints import find_checkpoint

pytestmark = pytest.mark.slow
FRAME = make_table()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("table")
    FRAME.to_csv(directory / "train.csv", index=False)
    settings = {"steps": 200, "width": 32, "workdir": directory / "run"}
    return probgan_tf.train(directory / "train.csv", progress=False, **settings)


def test_samples_have_the_columns_types_and_structure_of_the_data(run):
    rows = run.sample(3000).examples
    pd.testing.assert_series_equal(rows.dtypes, FRAME.dtypes)
    assert run.column_names == tuple(FRAME)
    for name in ("age", "height", "wealth", "gain", "joined"):
        assert rows[name].between(FRAME[name].min(), FRAME[name].max()).all()
    frequencies = rows["city"].value_counts(normalize=True)
    np.testing.assert_allclose(frequencies, FRAME["city"].value_counts(normalize=True), rtol=0.4)
    assert set(zip(rows["city"], rows["zip"], strict=True)) == set(
        zip(FRAME["city"], FRAME["zip"], strict=True)
    )
    assert ((rows["age"] > 55) == (rows["income"] == ">50K")).mean() > 0.85


@pytest.mark.parametrize("name", ["x.csv", "x.tsv.gz", "x.parquet"])
def test_written_file_reads_back_as_the_samples(run, name):
    assert sample.main([f"--ckpt={run.path}", f"--out={name}", "--num=300"]) == 0
    expected, (written, _) = run.sample(300).examples, read_table_file(Path(name))
    pd.testing.assert_frame_equal(written.drop(columns="note"), expected.drop(columns="note"))


def test_csv_is_the_default_output_and_has_no_formula(run):
    flags = [f"--ckpt={run.path}", "--num=7", "--where=income=>50K", "--where=city='=Rome'"]
    assert sample.main(flags) == 0
    rows = pd.read_csv("samples.csv")
    assert rows[["city", "income"]].values.tolist() == [["'=Rome", ">50K"]] * 7


def test_conditions_select_exactly_the_matching_rows(run):
    rows = run.sample(
        50, where=["age >= 80", "member=true", "joined<2021-01-01", "rating="]
    ).examples
    assert len(rows) == 50 and rows["member"].all() and rows["rating"].isna().all()
    assert rows["age"].min() >= 80 and rows["joined"].dt.year.max() == 2020
    rows = run.sample(50, where={"rating": [1, 2], "gain": 0}).examples
    assert set(rows["rating"]) == {1, 2} and set(rows["gain"]) == {0}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("incom=1", "Did you mean 'income'"),
        ("income", "no operator"),
        ("income>50K", "no order"),
        ("city=Olso", "closest of its 3 categories are 'Oslo'"),
        ("age>200", "ranges over 18 to 89"),
        ("age=old", "must hold a number"),
        ("note=x", "not modelled"),
        (["city=Oslo", "zip=00118"], "0 of 300,000 samples"),
    ],
)
def test_impossible_condition_raises_an_error_with_the_cause(run, where, message):
    with pytest.raises(probgan_tf.ProbGANError, match=message):
        run.sample(5, where=where)


def test_exports_give_the_same_rows(run):
    expected = run.sample(40, seed=3).examples
    run.export("generators.npz")
    pd.testing.assert_frame_equal(
        probgan_tf.load("generators.npz").sample(40, seed=3).examples, expected
    )
    run.export("exported")
    model = tf.saved_model.load("exported")
    outputs = model.sample(40, 3)
    for name in ("customer_id", "age", "height", "wealth", "gain", "rating"):
        np.testing.assert_allclose(outputs[f"column/{name}"], expected[name].astype(float), 1e-6)
    for name in ("city", "zip", "member"):
        assert outputs[f"column/{name}"].numpy().astype(str).tolist() == list(
            map(str, expected[name])
        )
    assert (
        pd.to_datetime(outputs["column/joined"], unit="s").tolist() == expected["joined"].tolist()
    )


def test_evaluate_treats_another_reference_as_held_out(run, capsys):
    make_table(seed=1).to_csv("test.csv", index=False)
    flags = [f"--ckpt={run.path}", "--num=400", "--target=income"]
    assert evaluate.main([*flags, "--reference=test.csv", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)["table"]
    assert result["num_held_out"] == 400 and result["samples"]["utility"] > 0.9
    assert evaluate.main([*flags, "--held_out=test.csv", "--figure=columns.png"]) == 0
    assert f"{result['samples']['detection_auc']:.4f}" in capsys.readouterr().out
    assert Path("columns.png").exists()


def test_classifier_matches_columns_by_name(caplog):
    frame = FRAME[["customer_id", "age", "city", "zip", "rating", "income"]]
    frame = frame.rename(columns={"age": "Age (years)"})
    run = train_tiny_run(frame, label_column="income", num_labels=100, width=16, learning_rate=0.01)
    expected = run.predict(frame)
    assert (expected.classes == frame["income"]).mean() > 0.85
    assert run.test()["num_excluded"] >= 100
    frame[frame.columns[-2:0:-1]].to_csv("inputs.csv", index=False, sep=";")
    assert predict.main(["--ckpt=run", "--inputs=inputs.csv", "--out=p.npz"]) == 0
    np.testing.assert_array_equal(np.load("p.npz")["probabilities"], expected.probabilities)
    with pytest.raises(probgan_tf.ProbGANError, match=r"lacks the columns \['city'\]"):
        run.predict(frame.drop(columns="city"))

    frame = frame.replace("Lima", "Quito")
    expected = run.predict(frame)
    assert "'Quito'" in caplog.text
    run.export("exported")
    model = tf.saved_model.load("exported")
    inputs = {name: frame[name].astype(float).to_numpy() for name in ("Age (years)", "rating")}
    inputs |= {name: tf.constant(frame[name].tolist()) for name in ("city", "zip")}
    outputs = model.predict(inputs)
    np.testing.assert_allclose(outputs["probabilities"], expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(outputs["anomaly_score"], expected.anomaly_score, atol=1e-5)


def test_array_keeps_float64_gaps_and_classes():
    labels = np.arange(200) % 2
    vectors = np.column_stack([make_vectors(200, 1) + 1.7e9, make_vectors(200, 1, 1) > 0])
    vectors[::10, 0] = np.nan
    run = train_tiny_run((vectors, labels), conditional=True, steps=4, eval_every=4, eval_num=50)
    samples = run.sample(500, class_name=1).examples
    assert samples.dtype == np.float64 and set(samples[:, 1]) == {0, 1}
    assert len(np.unique(samples[:, 0])) > 300 and np.isnan(samples[:, 0]).any()
    assert {"table", "frechet_distance"} <= run.score(num=50).keys()
    assert run.interpolate().size == (500, 500)
    run.export("exported")
    model = tf.saved_model.load("exported")
    np.testing.assert_allclose(model.sample(500, 0, "1")["examples"], samples, atol=1e-4, rtol=0)


def test_resuming_and_replicas_do_not_change_the_weights(strategy):
    def train_weights(workdir, **options):
        settings = TINY_SETTINGS | {"workdir": workdir, "steps": 4, "log_every": 1}
        probgan_tf.train(FRAME[["age", "city"]], progress=False, **settings | options)
        return find_checkpoint(Path(workdir)).get_group("weights")

    expected = train_weights("direct")
    train_weights("resumed", callbacks=[lambda progress: progress.step == 2])
    resumed, replicated = train_weights("resumed"), train_weights("replicas", strategy=strategy)
    for name, weight in expected.items():
        np.testing.assert_array_equal(resumed[name], weight)
        np.testing.assert_allclose(replicated[name], weight, atol=2e-3, err_msg=name)
