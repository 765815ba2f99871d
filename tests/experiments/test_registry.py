"""Builds the trials of every experiment, without training them."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, make_images

from probgan_tf import experiments
from probgan_tf.config.choices import DataKind
from probgan_tf.experiments import images
from probgan_tf.experiments.registry import EXPERIMENTS
from probgan_tf.experiments.runner import ExperimentRunner

# At smoke and paper scale. The categorical experiment trains nothing, so it has no Trial.
TRIAL_COUNTS = {
    "synthetic": (2, 60),
    "synthetic_defaults": (3, 60),
    "images": (2, 60),  # with local images
    "latent_prior": (3, 30),
    "weight_prior": (3, 30),
    "reversal": (2, 20),
    "depth": (2, 20),
    "width": (3, 9),
    "cifar100": (3, 15),
    "labels": (6, 60),
    "cifar10": (2, 10),
    "fashion": (2, 10),
}


class TrialsBuiltError(Exception):
    """Ends an experiment before it trains. Its argument is the list of trials."""


@pytest.fixture(scope="module")
def local_images(tmp_path_factory):
    """As many labelled images as the `labels` experiment needs, in 100 classes."""
    path = tmp_path_factory.mktemp("data") / "local.npz"
    np.savez(path, images=make_images(16_000, channels=1), labels=np.arange(16_000) % 100)
    return str(path)


@pytest.fixture
def build_trials(local_images, monkeypatch, offline):
    """Returns a function that builds an experiment's trials, tuned by the published results."""

    def intercept_trials(runner, trials):
        if trials and "tuned" not in trials[0].tags:
            raise TrialsBuiltError(trials)
        tuning_results = read_published_result(runner.name)["tuning"] if trials else []
        assert_tags_match(trials, tuning_results)
        return tuning_results

    def build_at_scale(name, scale):
        experiment = experiments.get_experiment(name)
        dataset = local_images if experiment.uses_images else ""
        with pytest.raises(TrialsBuiltError) as error:
            experiment.collect_results(ExperimentRunner(name, scale, Path("out"), dataset=dataset))
        return error.value.args[0]

    monkeypatch.setattr(ExperimentRunner, "run_trials", intercept_trials)
    monkeypatch.setattr(images, "load_feature_extractor", lambda _: None)
    return build_at_scale


def read_published_result(name):
    return json.loads((ROOT / f"docs/results/{name}.json").read_text())


def assert_tags_match(trials, results):
    for trial, result in zip(trials, results, strict=True):
        assert trial.tags.items() <= result.items()


def test_registry_contains_every_name():
    assert list(EXPERIMENTS) == list(experiments.NAMES) == ["categorical", *TRIAL_COUNTS]


@pytest.mark.parametrize("name", TRIAL_COUNTS)
def test_cpu_trials_match_published_results(name, build_trials):
    trials, published = build_trials(name, "cpu"), read_published_result(name)
    assert_tags_match(trials, published["trials"])
    for trial in trials:
        tuned_settings = published["rates"][trial.tags["method"]] if "rates" in published else {}
        assert (published["settings"] | tuned_settings).items() <= trial.settings.items()


@pytest.mark.parametrize("name", TRIAL_COUNTS)
def test_smoke_and_paper_trials_have_valid_and_distinct_configs(name, build_trials):
    expected_kind = (
        DataKind.IMAGES if experiments.get_experiment(name).uses_images else DataKind.VECTORS
    )
    for scale, expected_count in zip(("smoke", "paper"), TRIAL_COUNTS[name], strict=True):
        trials = build_trials(name, scale)
        assert len({trial.resolve_config() for trial in trials}) == len(trials) == expected_count
        assert {trial.kind for trial in trials} == {expected_kind}


@pytest.mark.parametrize("scale", ["cpu", "paper"])
def test_table_2_trials_use_networks_and_noise_of_appendix_b(scale, build_trials):
    """Algorithm 1's gradient noise is sqrt(2 alpha / eta), and the preset rounds it by 1%."""
    expected_noise = (2 * 0.1 / 1e-4) ** 0.5 / (50_000 * 10)
    for trial in build_trials("synthetic", scale):
        config = trial.resolve_config()
        assert (config.width, config.depth, config.learning_rate) == (1000, 1, 1e-4)
        assert config.instance_noise == config.r1_weight == config.latent_bits == 0
        assert config.noise == pytest.approx(expected_noise, rel=0.01)


def test_cpu_image_trials_are_scored_on_inception(build_trials):
    features = {trial.evaluation_options["features"] for trial in build_trials("images", "cpu")}
    assert features == {"inception_torchvision"}


def test_smoke_label_counts_cover_every_class(build_trials):
    assert {trial.settings["num_labels"] for trial in build_trials("labels", "smoke")} == {100, 200}


@pytest.mark.parametrize(
    ("name", "flags", "expected_text"),
    [
        ("deep", [], "deep"),
        ("depth", ["--dataset=local.npz"], "--dataset"),
        ("width", ["--held_out=local.npz"], "--held_out"),
    ],
)
def test_command_rejects_unknown_name_or_inapplicable_flag(
    name, flags, expected_text, run_reproduce, capsys
):
    assert run_reproduce(name, *flags) == 2
    assert expected_text in capsys.readouterr().err
    assert not Path("out/trials").exists()
