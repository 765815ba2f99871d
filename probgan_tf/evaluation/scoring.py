"""Computes the metrics of a sample stream against a reference.

The field names of the dataclasses are the output keys that docs/evaluation.md defines.
"""

import dataclasses

import numpy as np

from probgan_tf.config.choices import DataKind, FeatureExtractorName
from probgan_tf.config.schema import STANDARD_SAMPLE_COUNT
from probgan_tf.data.transforms import ImageTransform
from probgan_tf.errors import DataError
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor
from probgan_tf.evaluation.metrics.collapse import compute_spread
from probgan_tf.evaluation.metrics.distances import (
    Gaussian,
    compute_frechet_distance,
    compute_inception_score,
    compute_kernel_distance,
)
from probgan_tf.evaluation.metrics.neighbours import NEIGHBOUR_COUNT, PrdcMetrics, compute_prdc
from probgan_tf.evaluation.metrics.selection import compute_selection_score
from probgan_tf.evaluation.reference import Reference
from probgan_tf.evaluation.sample_stream import SampleStream

_SPREAD_SAMPLES_PER_GENERATOR = 100
_MIN_DISTINCT_FRACTION = 0.9  # a set with more duplicates gets a note
_TORCHVISION_NOTE = (
    "These metrics use torchvision's Inception-v3 weights. They are not comparable with values "
    "from the official Inception graph of 2015, which most papers report."
)


@dataclasses.dataclass(frozen=True)
class GeneratorScores:
    """The metrics of one generator. The last two need the reference's examples."""

    spread: float
    frechet_distance: float
    coverage_share: float | None = None
    collapsed: bool | None = None


@dataclasses.dataclass(frozen=True)
class Scores:
    """The metrics of all samples. One that the reference or the extractor cannot give is None."""

    features: str
    checksum: str | None
    example_shape: tuple[int, ...]
    num_samples: int
    num_reference: int | None
    frechet_distance: float
    inception_score: float | None = None
    inception_score_std: float | None = None
    kernel_distance: float | None = None
    precision: float | None = None
    recall: float | None = None
    density: float | None = None
    coverage: float | None = None
    generators: tuple[GeneratorScores, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def selection_score(self) -> float:
        return compute_selection_score(self.frechet_distance, self.inception_score)


def compute_metrics(stream: SampleStream, reference: Reference) -> tuple[Scores, np.ndarray]:
    """Returns the metrics of `stream` against `reference`, and the features of its samples."""
    real_features, features = reference.features, reference.compute_features(stream)
    scores = _compute_gaussian_metrics(stream, features, reference.gaussian, reference.extractor)
    prdc = None
    if min(len(real_features), len(features)) > NEIGHBOUR_COUNT:
        prdc = compute_prdc(real_features, reference.squared_radii, features)
    coverage_fractions = _compute_coverage_fractions(prdc, stream.generator_count)
    generators = tuple(
        dataclasses.replace(
            generator,
            coverage_share=coverage_fractions[index],
            collapsed=generator.spread < reference.collapse_threshold,
        )
        for index, generator in enumerate(scores.generators)
    )
    scores = dataclasses.replace(
        scores,
        num_reference=len(real_features),
        kernel_distance=compute_kernel_distance(real_features, features),
        precision=prdc.precision if prdc else None,
        recall=prdc.recall if prdc else None,
        density=prdc.density if prdc else None,
        coverage=prdc.coverage if prdc else None,
        generators=generators,
        notes=(
            *scores.notes,
            *_list_bias_notes("samples", features),
            *_list_bias_notes("reference examples", real_features),
        ),
    )
    return scores, features


def compute_metrics_from_statistics(
    stream: SampleStream, statistics: Gaussian, extractor: FeatureExtractor
) -> Scores:
    """Returns the metrics of the images in `stream` that need only the reference's `statistics`.

    Raises:
        DataError: If `statistics` and `extractor` differ in their number of features.
    """
    if len(statistics.mean) != extractor.feature_count:
        raise DataError(
            f"The statistics file has {len(statistics.mean)} features, but {extractor.name} has "
            f"{extractor.feature_count}. Set `features` to the extractor that computed the file, "
            "or give the real images as `reference`."
        )
    features = extractor.extract_features(stream.iterate_batches(), stream.count, "Samples")
    scores = _compute_gaussian_metrics(stream, features, statistics, extractor)
    statistics_note = _format_statistics_note(extractor.name)
    notes = (*scores.notes, *_list_bias_notes("samples", features), statistics_note)
    return dataclasses.replace(scores, notes=notes)


def _compute_gaussian_metrics(
    stream: SampleStream,
    features: np.ndarray,
    reference_gaussian: Gaussian,
    extractor: FeatureExtractor | None,
) -> Scores:
    """Returns the metrics that need nothing from the reference but its mean and covariance."""
    inception_score = inception_score_std = None
    if extractor is not None and extractor.class_weights is not None:
        inception_score, inception_score_std = compute_inception_score(
            features, extractor.class_weights, extractor.class_bias
        )
    extractor_name = extractor.name if extractor else "standardised values"
    is_torchvision = extractor_name == FeatureExtractorName.INCEPTION_TORCHVISION
    return Scores(
        features=extractor_name,
        checksum=extractor.checksum if extractor else None,
        example_shape=stream.shape,
        num_samples=stream.count,
        num_reference=None,
        frechet_distance=compute_frechet_distance(reference_gaussian, Gaussian.fit(features)),
        inception_score=inception_score,
        inception_score_std=inception_score_std,
        generators=_compute_generator_metrics(stream, features, reference_gaussian),
        notes=(_TORCHVISION_NOTE,) if is_torchvision else (),
    )


def _compute_generator_metrics(
    stream: SampleStream, features: np.ndarray, reference_gaussian: Gaussian
) -> tuple[GeneratorScores, ...]:
    """Returns nothing unless the generators are known, and each has at least two samples."""
    generator_count = stream.generator_count
    if not generator_count or stream.count < 2 * generator_count:
        return ()
    spread_sample_count = _SPREAD_SAMPLES_PER_GENERATOR * generator_count
    if stream.kind is DataKind.IMAGES:
        images = stream.get_first(spread_sample_count)
        normalized_samples = ImageTransform.fit(images).transform(images)
    else:
        normalized_samples = features[:spread_sample_count]
    return tuple(
        GeneratorScores(
            spread=compute_spread(normalized_samples[index::generator_count]),
            frechet_distance=compute_frechet_distance(
                reference_gaussian, Gaussian.fit(features[index::generator_count])
            ),
        )
        for index in range(generator_count)
    )


def _compute_coverage_fractions(
    prdc: PrdcMetrics | None, generator_count: int
) -> list[float | None]:
    """Returns each generator's fraction of the samples nearest to the covered real examples."""
    if prdc is None or not generator_count:
        return [None] * generator_count
    counts = np.bincount(prdc.covering_sample_indices % generator_count, minlength=generator_count)
    return list((counts / max(1, int(counts.sum()))).tolist())


def _format_statistics_note(extractor_name: str) -> str:
    if extractor_name == FeatureExtractorName.INCEPTION:
        caveat = (
            "TTUR uses the same resize as this evaluation; pytorch-fid uses another, which shifts "
            "the distance."
        )
    else:
        caveat = (
            f"The distance is meaningless unless the file was computed with {extractor_name}. "
            "TTUR and pytorch-fid use the official Inception weights."
        )
    return f"A statistics file does not record its feature extractor or resize method. {caveat}"


def _list_bias_notes(set_name: str, features: np.ndarray) -> list[str]:
    count, feature_count = features.shape
    distinct_count = len({hash(row.tobytes()) for row in features})
    notes = []
    if count <= feature_count:
        notes.append(
            f"{count:,} {set_name} are too few for the covariance of {feature_count:,} features, "
            "so the Fréchet distance is strongly biased upward. Prefer the kernel distance."
        )
    elif count < STANDARD_SAMPLE_COUNT:
        notes.append(
            f"With {count:,} {set_name} instead of {STANDARD_SAMPLE_COUNT:,}, the Fréchet distance "
            "is biased upward. Compare it only at equal counts."
        )
    if distinct_count < _MIN_DISTINCT_FRACTION * count:
        notes.append(
            f"Only {distinct_count:,} of the {count:,} {set_name} are distinct, so the metrics "
            "have the bias of that smaller count."
        )
    return notes
