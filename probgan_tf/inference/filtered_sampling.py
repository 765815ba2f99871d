"""Draws samples in the form that users receive, optionally only those that meet conditions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from probgan_tf.data.tables.conditions import Condition, Where, parse_conditions
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ConfigError, LimitError
from probgan_tf.inference.sampling import SampleGenerator, Samples

MAX_DRAW_COUNT = 20_000_000
_MIN_DRAWS_PER_SAMPLE = 20  # a larger `num` than the limit suits may still draw this many
_MAX_DRAWS_WITHOUT_MATCH = 300_000


@dataclasses.dataclass(frozen=True)
class SampleRequest:
    """The parsed arguments of `Run.sample`. `class_cycle` is that of `iterate_batches`."""

    num: int
    seed: int
    class_cycle: Sequence[int] = ()
    where: Where = ()


def draw_values(
    sample_generator: SampleGenerator, request: SampleRequest, show_progress: bool = False
) -> Samples:
    """Like `SampleGenerator.sample`, but applies `request.where`.

    Raises:
        ProbGANError: If the conditions are invalid or too rare, or the run is not on a table.
    """
    num, seed, class_cycle = request.num, request.seed, request.class_cycle
    if not request.where:
        return sample_generator.sample(num, seed, show_progress, class_cycle)
    if not isinstance(table := sample_generator.transform, TableTransform):
        raise ConfigError(
            f"`where` selects rows of a table, but this run generates {table.kind}. Omit it, or "
            "train on a CSV file or a data frame."
        )
    conditions = parse_conditions(request.where, table)
    return _sample_matching_rows(sample_generator, num, seed, conditions, class_cycle)


def draw_samples(
    sample_generator: SampleGenerator, request: SampleRequest, show_progress: bool = False
) -> Samples:
    """Returns the result of `draw_values`, with its examples formatted like the training data."""
    samples = draw_values(sample_generator, request, show_progress)
    examples = sample_generator.transform.format_examples(samples.examples)
    return dataclasses.replace(samples, examples=examples)


def _sample_matching_rows(
    sample_generator: SampleGenerator,
    num: int,
    seed: int,
    conditions: Sequence[Condition],
    class_cycle: Sequence[int],
) -> Samples:
    """Returns the first `num` samples for `seed` that meet all `conditions`.

    Raises:
        LimitError: As soon as the rate of matches shows that the limit on draws is too low.
    """
    max_draw_count = max(MAX_DRAW_COUNT, _MIN_DRAWS_PER_SAMPLE * num)
    sample_generator.require_sample_memory(num)
    matches, match_count, draw_count = [], 0, 0
    for batch in sample_generator.iterate_batches(max_draw_count, seed, class_cycle=class_cycle):
        mask = np.all([c.test_values(batch.examples[:, c.index]) for c in conditions], 0)
        matches.append({name: x[mask] for name, x in vars(batch).items() if x is not None})
        match_count, draw_count = match_count + int(mask.sum()), draw_count + len(mask)
        if match_count >= num:
            return Samples(
                **{name: np.concatenate([m[name] for m in matches])[:num] for name in matches[0]}
            )
        optimistic_rate = (match_count + 3 * match_count**0.5 + 6) / draw_count
        is_impossible = not match_count and draw_count >= _MAX_DRAWS_WITHOUT_MATCH
        if is_impossible or optimistic_rate * max_draw_count < num:
            break
    raise LimitError(
        f"{match_count:,} of {draw_count:,} samples meet "
        f"{' and '.join(repr(condition.text) for condition in conditions)}, which is too rare to "
        f"find {num:,} within the limit of {max_draw_count:,} draws. Loosen `where`, lower `num`, "
        "or train on only the matching rows."
    )
