"""Maps one column's values to the fields that the networks model, and back.

A field of a row is an option index, or NO_OPTION, and a score of about unit variance. The methods
take the array module `xp`, so that an exported graph runs the same code as NumPy does.
"""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import scipy  # it loads each submodule on first use

from probgan_tf.config.components import FieldSpec

type Field = tuple[Any, Any]  # option indices and scores

NO_OPTION = -1
MAX_OPTION_COUNT = 48  # every field is padded to the largest
_KNOT_COUNT = 512
_ONE_HOT_SCALE = 0.5  # two categories then differ by less than the extremes of a number
_MAX_DECIMALS = 9
# Above these, rounding could make any number seem to lie on a grid.
_MAX_GRID_INDEX = {2: 2**8, 4: 2**21, 8: 2**48}  # by the bytes of a float
_TIE_FRACTION = 1e-9  # of the range; the width given to a value that has no grid


def convert_to_keys(values: Any, xp: Any = np) -> Any:
    """Returns `values` with infinity for NaN, so that a missing value sorts and compares."""
    return xp.where(xp.isnan(values), np.float64(np.inf), values)


def find_key_indices(keys: np.ndarray, values: Any, xp: Any = np, tolerances: Any = 0.0) -> Any:
    """Returns the index of the nearest of the sorted `keys` to each value.

    It is NO_OPTION if they differ by more than the key's entry of `tolerances`.
    """
    numbers = keys[np.isfinite(keys)]
    missing_index = np.int64(len(numbers) if len(numbers) < len(keys) else NO_OPTION)
    midpoints = np.append((numbers[1:] + numbers[:-1]) / 2, np.inf)
    is_missing = xp.isnan(values)
    indices = xp.searchsorted(midpoints, xp.where(is_missing, np.float64(0), values))
    limits = np.append(np.broadcast_to(tolerances, keys.shape), 0.0)
    distances = xp.abs(values - xp.take(np.append(numbers, np.nan), indices))
    indices = xp.where(distances <= xp.take(limits, indices), indices, NO_OPTION)
    return xp.where(is_missing, missing_index, indices)


def take_values(keys: np.ndarray, indices: Any, xp: Any = np) -> Any:
    """Returns the values at `indices` of `keys`, and NaN for NO_OPTION."""
    return xp.take(np.append(np.nan, np.where(np.isinf(keys), np.nan, keys)), indices + 1)


def _scale_to_range(values: Any, known_values: np.ndarray, xp: Any) -> Any:
    """Maps the range of `known_values` to [0, 1] without clipping, and NaN to -1, as [row, 1]."""
    numbers = known_values[np.isfinite(known_values)]
    minimum, width = (numbers.min(), np.ptp(numbers)) if len(numbers) else (0.0, 0.0)
    scaled = (values - np.float64(minimum)) / np.float64(width or 1)
    return xp.where(xp.isnan(values), np.float64(-1), scaled)[:, None]


@dataclasses.dataclass(frozen=True)
class CategoryEncoding:
    """One option for each of the sorted `keys`, which occur at `frequencies`.

    More than MAX_OPTION_COUNT keys are split into digits, so that the networks grow with the
    logarithm of their number. With `is_ordered`, each option also has its normal score. With
    `is_quantity`, a value that is not a key is encoded as the nearest one.
    """

    keys: np.ndarray
    frequencies: np.ndarray
    is_ordered: bool
    is_quantity: bool

    @classmethod
    def fit(cls, values: np.ndarray, is_ordered: bool, is_quantity: bool) -> Self:
        """Returns the encoding of the distinct `values`."""
        keys, counts = np.unique(convert_to_keys(values), return_counts=True)
        has_scores = (is_ordered or is_quantity) and len(keys) <= MAX_OPTION_COUNT
        return cls(keys, counts / len(values), has_scores, is_quantity)

    def _split_digits(self, indices: Any) -> list[Any]:
        return [indices // weight % base for weight, base in self._get_radices()]

    def _get_radices(self) -> list[tuple[int, int]]:
        """Returns the weight and the base of each digit, from the most significant."""
        key_count = len(self.keys)
        digit_count = next(n for n in range(1, 9) if MAX_OPTION_COUNT**n >= key_count)
        base = next(n for n in range(1, MAX_OPTION_COUNT + 1) if n**digit_count >= key_count)
        weights = [base**power for power in reversed(range(digit_count))]
        return [(weight, min(base, math.ceil(key_count / weight))) for weight in weights]

    def get_field_specs(self) -> list[FieldSpec]:
        """Returns the spec of each field."""
        specs = []
        for digits in self._split_digits(np.arange(len(self.keys))):
            frequencies = np.bincount(digits, self.frequencies)
            scores = np.zeros(len(frequencies))
            if self.is_ordered:
                is_present = np.isfinite(self.keys)
                masses = frequencies[is_present] / frequencies[is_present].sum()
                scores[is_present] = scipy.special.ndtri(np.cumsum(masses) - masses / 2)
            specs.append(FieldSpec(tuple(frequencies), tuple(scores), is_continuous=False))
        return specs

    def encode_values(self, values: Any, xp: Any = np, random: Any = None) -> list[Field]:
        """Returns the fields of `values`. An unknown value has NO_OPTION and a score of 0."""
        tolerances = np.inf if self.is_quantity else 0.0
        indices, fields = find_key_indices(self.keys, values, xp, tolerances), []
        for digits, spec in zip(self._split_digits(indices), self.get_field_specs(), strict=True):
            options = xp.where(indices < 0, NO_OPTION, digits)
            fields.append((options, xp.take(np.append(0.0, spec.option_scores), options + 1)))
        return fields

    def embed_values(self, values: Any, xp: Any = np) -> Any:
        """Returns float64 coordinates [row, dimension]: a scaled number, or one-hot options."""
        if self.is_ordered or self.is_quantity:
            return _scale_to_range(values, self.keys, xp)
        fields = zip(self.encode_values(values, xp), self._get_radices(), strict=True)
        one_hot = [
            xp.equal(options[:, None], np.arange(base)) for (options, _), (_, base) in fields
        ]
        return _ONE_HOT_SCALE * xp.asarray(xp.concatenate(one_hot, 1), np.float64)

    def decode_fields(self, fields: list[Field], xp: Any = np) -> Any:
        """Returns the values of `fields`."""
        radices = zip(fields, self._get_radices(), strict=True)
        indices = sum(options * weight for (options, _), (weight, _) in radices)
        return take_values(self.keys, indices % len(self.keys), xp)


def find_grid(numbers: np.ndarray, float_size: int = 8) -> tuple[int, int]:
    """Returns (step, scale) such that `numbers` differ by multiples of step / scale, or (0, 1).

    `float_size` is the size in bytes of the dtype that they were stored in.
    """
    largest = np.abs(numbers).max()
    for scale in (10**decimals for decimals in range(_MAX_DECIMALS + 1)):
        if largest * scale > (
            _MAX_GRID_INDEX[float_size] if scale > 1 or float_size < 8 else 2**53
        ):
            break
        # The first 100 numbers reject most scales quickly.
        tolerance = 4 * np.finfo(f"f{float_size}").eps
        if all(
            np.allclose(np.round(subset * scale), subset * scale, tolerance, 0)
            for subset in (numbers[:100], numbers)
        ):
            indices = np.round(numbers * scale).astype(np.int64)
            return int(np.gcd.reduce(indices - indices[0])) or 1, scale
    return 0, 1


@dataclasses.dataclass(frozen=True)
class NumberEncoding:
    """An option for each spike, and a continuous score for every other value.

    Attributes:
        keys: The sorted spikes. A missing value is one too.
        frequencies: The fraction of the rows at each spike.
        knots: The values at evenly spaced scores from `min_score` to `max_score`.
        step: With `scale`, the result of `find_grid`.
        support: If it is not empty, the only values besides the spikes that decoding returns.
    """

    keys: np.ndarray
    frequencies: np.ndarray
    knots: np.ndarray
    min_score: float
    max_score: float
    step: int
    scale: int
    support: np.ndarray

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        spikes: np.ndarray,
        grid: tuple[int, int],
        is_linear: bool,
        is_support_fixed: bool,
    ) -> Self:
        """Returns a standardising encoding if `is_linear`, and otherwise one with normal scores.

        `values` need a number that is not among `spikes`.
        """
        is_option = np.isnan(values) | np.isin(values, spikes)
        keys, counts = np.unique(convert_to_keys(values[is_option]), return_counts=True)
        numbers = np.sort(values[~is_option])
        if is_linear:
            knots = numbers[[0, -1]]
            scores = (
                (knots - numbers.mean()) / numbers.std() if numbers.std() else np.array([-1, 1])
            )
        else:
            limit = max(1.0, scipy.special.ndtri(1 - 0.5 / len(numbers)))
            scores = np.linspace(-limit, limit, _KNOT_COUNT)
            ranks = scipy.special.ndtr(scores) * len(numbers) - 0.5
            knots = np.interp(ranks, np.arange(len(numbers)), numbers)
            knots[[0, -1]] = numbers[[0, -1]]
        support = np.unique(numbers) if is_support_fixed else np.zeros(0)
        frequencies = counts / len(values)
        return cls(keys, frequencies, knots, float(scores[0]), float(scores[-1]), *grid, support)

    def get_field_specs(self) -> list[FieldSpec]:
        """Returns the spec of the only field."""
        return [FieldSpec(tuple(self.frequencies), tuple(self._score_spikes()), is_continuous=True)]

    def _score_spikes(self) -> np.ndarray:
        return np.where(np.isinf(self.keys), 0, self._compute_scores(self.keys.clip(max=1e300), np))

    @property
    def _score_spacing(self) -> float:
        return (self.max_score - self.min_score) / (len(self.knots) - 1)

    def _compute_scores(self, values: Any, xp: Any) -> Any:
        indices = xp.clip(xp.searchsorted(self.knots, values) - 1, 0, len(self.knots) - 2)
        widths = xp.take(np.maximum(np.diff(self.knots), 1e-300), indices)
        offsets = xp.minimum(xp.maximum(values - xp.take(self.knots, indices), 0.0), widths)
        positions = xp.asarray(indices, np.float64) + offsets / widths
        return self.min_score + self._score_spacing * positions

    def _find_intervals(self, values: Any, xp: Any) -> tuple[Any, Any]:
        """Returns the bounds of the values that decoding rounds to each of `values`."""
        if len(self.support):
            midpoints = (self.support[1:] + self.support[:-1]) / 2
            bounds = np.concatenate([[-np.inf], midpoints, [np.inf]])
            indices = xp.searchsorted(bounds, values)
            return xp.take(bounds, indices - 1), xp.take(bounds, indices)
        width = self.step / self.scale or _TIE_FRACTION * float(np.ptp(self.knots))
        return values - width / 2, values + width / 2

    def encode_values(self, values: Any, xp: Any = np, random: Any = None) -> list[Field]:
        """Returns the field of `values`.

        A rounded value stands for an interval of scores. It gets the centre, or with the NumPy
        generator `random` a point drawn from it, which gives the training data a smooth density.
        """
        # A spike that was rounded to float32 still matches.
        tolerances = np.minimum(2**-23 * np.abs(self.keys), 1e-6 * np.ptp(self.knots))
        options, is_missing = find_key_indices(self.keys, values, xp, tolerances), xp.isnan(values)
        bounds = self._find_intervals(xp.where(is_missing, self.knots[0], values), xp)
        low, high = (self._compute_scores(bound, xp) for bound in bounds)
        scores = (low + high) / 2
        if random and len(self.knots) == 2:
            scores = random.uniform(low, high)
        elif random:
            scores = scipy.special.ndtri(
                random.uniform(scipy.special.ndtr(low), scipy.special.ndtr(high))
            )
        option_scores = xp.take(np.append(0.0, self._score_spikes()), options + 1)
        return [(options, xp.where(is_missing | (options >= 0), option_scores, scores))]

    def embed_values(self, values: Any, xp: Any = np) -> Any:
        """Returns `values` as a fraction of the column's range, as float64 [row, 1]."""
        return _scale_to_range(values, np.append(self.knots, self.keys), xp)

    def decode_fields(self, fields: list[Field], xp: Any = np) -> Any:
        """Returns the values of `fields`, within the range and the precision of the column."""
        ((options, scores),) = fields
        last_index = len(self.knots) - 1
        positions = xp.clip((scores - self.min_score) / self._score_spacing, 0.0, float(last_index))
        indices = xp.minimum(xp.asarray(positions, np.int64), last_index - 1)
        fractions = positions - xp.asarray(indices, np.float64)
        values = xp.take(self.knots, indices) + fractions * xp.take(np.diff(self.knots), indices)
        values = xp.clip(values, self.knots[0], self.knots[-1])
        if len(self.support):
            midpoints = np.append((self.support[1:] + self.support[:-1]) / 2, np.inf)
            values = xp.take(self.support, xp.searchsorted(midpoints, values))
        elif self.step:
            origin = np.round(self.knots[0] * self.scale)
            multiples = xp.round((values * self.scale - origin) / self.step)
            values = (origin + multiples * self.step) / self.scale
        return xp.where(options < 0, values, take_values(self.keys, options, xp))


@dataclasses.dataclass(frozen=True)
class DerivedEncoding:
    """The column has no field: it is `results[i]` where the column `parent` is `keys[i]`."""

    parent: int
    keys: np.ndarray
    results: np.ndarray

    def derive_values(self, parent_values: Any, xp: Any = np) -> Any:
        """Returns the column's values for those of its parent."""
        return take_values(self.results, find_key_indices(self.keys, parent_values, xp), xp)


@dataclasses.dataclass(frozen=True)
class OmittedEncoding:
    """The column is neither modelled nor stored.

    Samples count from `first_number`, after `prefix` in a column of text. Without a
    `first_number` they are missing.
    """

    first_number: int | None = None
    prefix: str = ""


type Encoding = CategoryEncoding | NumberEncoding | DerivedEncoding | OmittedEncoding
