"""ProbGAN's Tables 3 and 4, and its sample grids with one row for each generator."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from probgan_tf import api
from probgan_tf.config.choices import DataKind, FeatureExtractorName, MethodName, ObjectiveName
from probgan_tf.data.loading import load_training_data
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.metrics.labels import get_metric_labels
from probgan_tf.experiments import Scale
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.method_groups import (
    BASELINE_METHODS,
    OPTIMIZATION_BASED_METHODS,
    PROBABILISTIC_METHODS,
    compute_minimax_contrast,
)
from probgan_tf.experiments.report import (
    DIVERGED_CELL,
    EMPTY_CELL,
    Claim,
    Json,
    Report,
    Verdict,
    format_mean_std,
    format_seed_count,
    format_table,
    format_tuning_note,
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import TUNING_SEED, ExperimentRunner
from probgan_tf.experiments.trial import Trial, read_logged_scalars
from probgan_tf.inference.figures import draw_image_groups
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.hooks import COLLAPSED_COUNT_METRIC

_GRID_COLUMN_COUNT = 8
_PIXEL_FEATURES = "pixels"  # compares images as vectors, which needs no download
_DISTANCE_LABELS = {
    _PIXEL_FEATURES: "Fréchet distance on pixels",
    "resnet18": "Fréchet distance on ResNet-18 features",
    "dinov2": "Fréchet distance on DINOv2 features",
}
_DEFAULT_FEATURES = {
    Scale.SMOKE: _PIXEL_FEATURES,
    Scale.CPU: FeatureExtractorName.INCEPTION_TORCHVISION.value,
    Scale.PAPER: FeatureExtractorName.INCEPTION.value,
}
_FID_TOLERANCE = 0.1  # relative to the published value
_PUBLISHED_METHODS = (*BASELINE_METHODS, MethodName.PROBGAN_PSA)
# By dataset and objective, the (IS, FID) of each of _PUBLISHED_METHODS.
_PUBLISHED_SCORES = {
    ("cifar10", "mm"): ((6.53, 35.57), (7.19, 30.01), (7.21, 29.87), (7.75, 24.60)),
    ("cifar10", "ns"): ((7.21, 27.68), (7.25, 27.55), (7.37, 24.32), (7.53, 23.55)),
    ("cifar10", "wgan"): ((7.19, 28.31), (7.18, 28.37), (7.26, 29.87), (7.28, 27.46)),
    ("cifar10", "lsgan"): ((7.36, 29.11), (7.34, 30.72), (7.46, 29.19), (7.36, 26.90)),
    ("stl10", "ns"): ((8.05, 51.01), (8.72, 51.56), (8.84, 47.35), (8.87, 46.74)),
    ("imagenet32", "ns"): ((7.66, 48.99), (7.77, 45.75), (8.52, 29.68), (8.57, 27.69)),
}

type _Case = tuple[str, str]  # dataset and objective


class _Scores(NamedTuple):
    inception_score: float
    fid: float


def _get_published_scores(dataset: str, objective: str, method: str) -> _Scores:
    return _Scores(*_PUBLISHED_SCORES[dataset, objective][_PUBLISHED_METHODS.index(method)])


def _measure_sample_quality(trial: Trial, directory: Path) -> dict[str, Any]:
    run, options = trial.train(directory), trial.evaluation_options
    final_scalars = read_logged_scalars(run)[-1]
    if run.config.eval_every:
        run = api.load(RunDirectory(directory).best.root)
    if options["features"] == _PIXEL_FEATURES:
        generated = run.sample(options["num"]).examples
        real = load_training_data(run.config).examples
        metrics = api.score(
            generated.reshape(len(generated), -1), real.reshape(len(real), -1), num=options["num"]
        )
    else:
        metrics = run.score(**options)
    return {
        **{key: metrics[key] for key in ("frechet_distance", "inception_score", "recall")},
        "collapsed": final_scalars[COLLAPSED_COUNT_METRIC],
        "arrays": {"images": run.sample(_GRID_COLUMN_COUNT * run.config.num_generators).examples},
    }


def _list_cases(runner: ExperimentRunner) -> list[_Case]:
    if runner.scale != Scale.PAPER:
        return [("cifar10", "ns")]
    if runner.dataset:  # local images replace CIFAR-10 only
        return [("cifar10", objective) for objective in ObjectiveName]
    return list(_PUBLISHED_SCORES)


def _collect_results(runner: ExperimentRunner) -> tuple[Json, Figures]:
    settings = runner.select_by_scale(
        smoke={"config": "smoke", "steps": 4},
        cpu={"architecture": "dcgan", "width": 16, "steps": 1000, "posterior_samples": 0},
        paper={"config": "paper", "flip": False, "eval_every": 5000},
    )
    options = {
        "features": runner.features or _DEFAULT_FEATURES[Scale(runner.scale)],
        "num": runner.select_by_scale(smoke=200, cpu=1000, paper=50_000),
    }
    if runner.scale == Scale.PAPER and runner.features:  # it also selects the best checkpoint
        settings["features"] = runner.features
    if options["features"] != _PIXEL_FEATURES:
        load_feature_extractor(options["features"])  # downloads once, and fails before training
    cases = _list_cases(runner)
    data_settings, data_descriptions = {}, {}
    for dataset in dict.fromkeys(dataset for dataset, _ in cases):
        data_settings[dataset], data_descriptions[dataset] = runner.prepare_images(dataset)

    def build_trial(case: _Case, method: str, seed: int, overrides: Json) -> Trial:
        dataset, objective = case
        tags = {"objective": objective, "method": method, "seed": seed}
        return Trial(
            {"data": dataset, **tags},
            DataKind.IMAGES,
            {**data_settings[dataset], **settings, **tags, **overrides},
            _measure_sample_quality,
            options,
        )

    methods = runner.select_by_scale(
        smoke=["mgan", "probgan_psa"], cpu=list(MethodName), paper=list(MethodName)
    )
    best_settings, tuning_results = runner.tune_learning_rates(
        {method: build_trial(("cifar10", "ns"), method, TUNING_SEED, {}) for method in methods},
        runner.select_by_scale(smoke=[], cpu=[1.5e-3, 3e-3], paper=[]),
        sort_key=lambda result: result["frechet_distance"],
    )
    seeds = runner.select_by_scale(smoke=[1], cpu=[1, 2, 3], paper=[1, 2, 3])
    trials = {
        (seed, case, method): build_trial(case, method, seed, best_settings[method])
        for seed, case, method in itertools.product(seeds, cases, methods)
    }
    uses_official_graph = options["features"] == FeatureExtractorName.INCEPTION
    result = {
        "settings": settings,
        "scoring": options,
        "data": list(data_descriptions.values()),
        "comparable": runner.scale == Scale.PAPER and not runner.dataset and uses_official_graph,
        "rates": best_settings,
        "tuning": tuning_results,
        "trials": runner.run_trials(list(trials.values())),
    }
    figures = {
        "-".join(case): _draw_sample_grids(
            runner, [trials[seeds[0], case, method] for method in methods]
        )
        for case in cases
    }
    return result, {name: figure for name, figure in figures.items() if figure is not None}


def _draw_sample_grids(runner: ExperimentRunner, trials: Sequence[Trial]) -> Image.Image | None:
    """Draws one grid for each of `trials`, with one row for each generator.

    A diverged trial's grid is black. If all of them diverged, there is no figure.
    """
    samples = [runner.load_arrays(trial).get("images") for trial in trials]
    finished_images = next((images for images in samples if images is not None), None)
    if finished_images is None:
        return None
    grids = {}
    for trial, images in zip(trials, samples, strict=True):
        title = trial.tags["method"]
        if images is None:
            title, images = f"{title} ({DIVERGED_CELL})", np.zeros_like(finished_images)
        grids[title] = images.reshape(_GRID_COLUMN_COUNT, -1, *images.shape[1:]).swapaxes(0, 1)
    return draw_image_groups(grids, 0.36)


def _average_distance(trials: Sequence[Json], dataset: str, methods: Sequence[str]) -> np.ndarray:
    """Returns each seed's mean Fréchet distance on `dataset`, over `methods` and objectives."""
    distances = [
        [
            select_values(trials, "frechet_distance", data=dataset, method=method, seed=seed)
            for method in methods
        ]
        for seed in list_distinct_values(trials, "seed")
    ]
    return np.asarray(np.mean(distances, axis=(1, 2)))


def _build_ranking_claims(trials: Sequence[Json], dataset: str, distance_label: str) -> list[Claim]:
    source = "Table 3" if dataset == "cifar10" else f"Table 4, `{dataset}`"

    def compare_methods(statement: str, better: Sequence[str], worse: Sequence[str]) -> Claim:
        return Claim.from_paired_differences(
            f"{source}: {statement}",
            f"Reduction in {distance_label}",
            _average_distance(trials, dataset, worse) - _average_distance(trials, dataset, better),
            ".1f",
        )

    return [
        *(
            compare_methods(f"ProbGAN-PSA outperforms `{method}`", ["probgan_psa"], [method])
            for method in BASELINE_METHODS
        ),
        compare_methods(
            "the probabilistic methods outperform GAN and MGAN",
            PROBABILISTIC_METHODS,
            OPTIMIZATION_BASED_METHODS,
        ),
    ]


def _build_minimax_claim(trials: Sequence[Json], distance_label: str) -> Claim:
    statement = "Section 5.2: minimax objectives degrade Bayesian GAN more than ProbGAN-PSA"
    if len(list_distinct_values(trials, "objective")) < len(ObjectiveName):
        measurement = "Not measured on images: `mm` and `wgan` need the `paper` scale"
        return Claim(statement, measurement, Verdict.UNTESTABLE)

    def get_distances(method: str, objective: str) -> np.ndarray:
        tags = {"data": "cifar10", "method": method, "objective": objective}
        return select_values(trials, "frechet_distance", **tags)

    return Claim.from_paired_differences(
        statement,
        f"Increase in Bayesian GAN's excess {distance_label} with `mm` and `wgan`",
        compute_minimax_contrast(get_distances, list(ObjectiveName)),
        ".1f",
    )


def _build_collapse_claim(trials: Sequence[Json], is_comparable: bool) -> Claim:
    collapsed_counts = {
        method: select_values(
            trials, "collapsed", data="cifar10", objective="ns", method=method
        ).sum()
        for method in MethodName
    }
    baselines_collapsed = all(collapsed_counts[method] > 0 for method in BASELINE_METHODS)
    holds = baselines_collapsed and collapsed_counts[MethodName.PROBGAN_PSA] == 0
    verdict = Verdict.from_condition(holds, list(collapsed_counts.values()))
    counts = ", ".join(
        f"{format_mean_std(np.array([count]), '.0f')} for `{method}`"
        for method, count in collapsed_counts.items()
    )
    return Claim(
        "Figure 3: after 250 epochs, each baseline has a collapsed generator and ProbGAN has none",
        f"Collapsed generators at the last step, summed over seeds: {counts}",
        verdict if is_comparable else Verdict.UNTESTABLE,
    )


def _build_fid_claim(trials: Sequence[Json]) -> Claim:
    fids = select_values(
        trials, "frechet_distance", data="cifar10", objective="ns", method="probgan_psa"
    )
    published_fid = _get_published_scores("cifar10", "ns", "probgan_psa").fid
    return Claim(
        f"Table 3: ProbGAN-PSA with `ns` reaches an FID of {published_fid}, to within "
        f"{_FID_TOLERANCE:.0%}",
        f"FID: {format_mean_std(fids, '.1f')}",
        Verdict.from_condition(fids.mean() <= (1 + _FID_TOLERANCE) * published_fid, fids),
    )


def _build_claims(result: Json, distance_label: str) -> list[Claim]:
    trials, is_comparable = result["trials"], result["comparable"]
    untested_scores = Claim(
        "Tables 3 and 4: the reported FID and IS, and the differences between methods on STL-10 "
        "and ImageNet",
        "Not measured, because this needs the official Inception weights and the `paper` scale",
        Verdict.UNTESTABLE,
    )
    if len(list_distinct_values(trials, "method")) < len(MethodName):
        return [untested_scores]
    claims = []
    for dataset in list_distinct_values(trials, "data"):
        claims += _build_ranking_claims(trials, dataset, distance_label)
    claims.append(_build_minimax_claim(trials, distance_label))
    claims.append(_build_collapse_claim(trials, is_comparable))
    claims.append(_build_fid_claim(trials) if is_comparable else untested_scores)
    return claims


def _format_row(trials: Sequence[Json], dataset: str, objective: str, method: str) -> list[str]:
    tags = {"data": dataset, "objective": objective, "method": method}
    inception_scores = select_values(trials, "inception_score", **tags)
    has_inception_score = np.isfinite(inception_scores).any()
    published_cell = EMPTY_CELL
    if method in _PUBLISHED_METHODS:
        published = _get_published_scores(dataset, objective, method)
        published_cell = f"FID {published.fid:.2f}, IS {published.inception_score:.2f}"
    return [
        *(f"`{value}`" for value in tags.values()),
        format_mean_std(select_values(trials, "frechet_distance", **tags), ".1f"),
        format_mean_std(inception_scores, ".2f") if has_inception_score else EMPTY_CELL,
        format_mean_std(select_values(trials, "recall", **tags), ".3f"),
        published_cell,
    ]


def _build_report(result: Json) -> Report:
    trials, settings = result["trials"], result["settings"]
    features = result["scoring"]["features"]
    labels = get_metric_labels(features)
    distance_label = _DISTANCE_LABELS.get(features, labels.frechet_distance)
    description = (
        f"The methods are trained on {'; '.join(result['data'])}. Each evaluation uses "
        f"{result['scoring']['num']:,} samples."
    )
    published_label = "Paper"
    if not result["comparable"]:
        description += (
            " The runs and the metric differ from the paper's, so only the ranking of the methods "
            "is comparable."
        )
        published_label = "Paper's full runs (not comparable)"
    metric_labels = (distance_label, labels.inception_score, "Recall")
    header = ("Data", "Objective", "Method", *metric_labels, published_label)
    row_keys = dict.fromkeys(
        (trial["data"], trial["objective"], trial["method"]) for trial in trials
    )
    blocks = [
        description,
        format_tuning_note(result["tuning"], result["rates"]),
        format_table(header, [_format_row(trials, *key) for key in row_keys]),
    ]
    if "config" in settings:
        run_size = f"the `{settings['config']}` preset"
    else:
        run_size = f"width {settings['width']}, {settings['steps']:,} steps"
    has_default_features = features == _DEFAULT_FEATURES[Scale(result["scale"])]
    return Report(
        "Images: ProbGAN's Tables 3 and 4",
        f"{run_size}, {format_seed_count(trials)}",
        blocks,
        _build_claims(result, distance_label),
        extra_flags={} if has_default_features else {"features": features},
    )


IMAGES = Experiment(_collect_results, _build_report, uses_images=True)
