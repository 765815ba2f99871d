"""Formats an experiment's results as Markdown tables, and decides the verdict on each claim."""

import dataclasses
import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

type Json = Mapping[str, Any]

EMPTY_CELL = "-"
DIVERGED_CELL = "diverged"
DIVERGENCE_KEY = "diverged_at_step"
VERDICT_RULE = (
    "Values after ± are standard deviations over seeds. Brackets give the 90% confidence interval "
    "(Student's t) of the mean difference between runs with the same seed, and a positive "
    "difference supports the claim. A claim doesn't hold if the entire interval is below zero, or "
    "below the effect size that the claim states. Otherwise, it holds if the entire interval is "
    "above zero, and is not testable at this scale if the interval contains zero."
)
_CONFIDENCE_LEVEL = 0.9


class Verdict(enum.StrEnum):
    HOLDS = "holds"
    FAILS = "doesn't hold"
    UNTESTABLE = "not testable at this scale"

    @classmethod
    def from_condition(cls, holds: bool | np.bool, inputs: ArrayLike = ()) -> Verdict:
        """Returns HOLDS or FAILS, or UNTESTABLE if any of the condition's `inputs` is NaN."""
        if np.isnan(inputs).any():
            return cls.UNTESTABLE
        return cls.HOLDS if holds else cls.FAILS


@dataclasses.dataclass(frozen=True)
class Claim:
    """A paper's statement, the measurement that tests it, and the resulting verdict."""

    statement: str
    measurement: str
    verdict: Verdict

    @classmethod
    def from_paired_differences(
        cls,
        statement: str,
        quantity: str,
        differences: ArrayLike,
        format_spec: str,
        effect_size: float = 0,
    ) -> Claim:
        """Tests that the mean of `differences` is positive, as `VERDICT_RULE` describes.

        Args:
            statement: The claim.
            quantity: What `differences` measure.
            differences: One for each seed. With only one, or any that is not finite, the claim
                is untestable.
            format_spec: The format of the mean and of the interval, such as ".2f".
            effect_size: The difference that the paper reports, if it is part of the claim.
        """
        values = np.asarray(differences, float)
        if np.isnan(values).any():  # omitting the seed would favour the variant that diverged
            return cls(statement, f"{quantity}: undefined for some seeds", Verdict.UNTESTABLE)
        measurement = f"{quantity}: {values.mean():+{format_spec}}"
        if len(values) < 2 or not np.isfinite(values).all():
            return cls(statement, measurement, Verdict.UNTESTABLE)
        mean, half_width = compute_mean_interval(values, _CONFIDENCE_LEVEL)
        lower, upper = mean - half_width, mean + half_width
        if upper <= effect_size:
            verdict = Verdict.FAILS
        elif lower > 0:
            verdict = Verdict.HOLDS
        else:
            verdict = Verdict.UNTESTABLE
        interval = f"[{lower:+{format_spec}}, {upper:+{format_spec}}]"
        return cls(statement, f"{measurement} {interval}", verdict)


@dataclasses.dataclass(frozen=True)
class Report:
    """The content of an experiment's page.

    Attributes:
        scale_summary: The size of the runs, such as "3,000 steps, 3 seeds".
        blocks: The Markdown paragraphs and tables that precede the claims.
        extra_flags: The values of the command's flags other than --experiment and --scale.
    """

    title: str
    scale_summary: str
    blocks: Sequence[str]
    claims: Sequence[Claim]
    extra_flags: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def format_claims(self) -> str:
        """Returns the claims as a Markdown table."""
        rows = [(claim.statement, claim.measurement, claim.verdict) for claim in self.claims]
        return format_table(("Claim", "Measurement", "Verdict"), rows)

    def format_page(self, result: Json) -> str:
        """Returns the Markdown page. `result` is the JSON that the report was built from."""
        flags = {"experiment": result["experiment"], "scale": result["scale"], **self.extra_flags}
        command = "probgan reproduce" + "".join(f" --{name}={flags[name]}" for name in flags)
        blocks = [
            f"# {self.title}",
            f"These are the results of `{command}` ({self.scale_summary}).",
            *self.blocks,
            *_format_divergence_blocks([*result.get("tuning", ()), *result.get("trials", ())]),
            self.format_claims(),
            VERDICT_RULE,
            *(f"![{name.removesuffix('.png')}]({name})" for name in result["figures"]),
        ]
        return "\n\n".join(blocks) + "\n"


def compute_mean_interval(values: np.ndarray, confidence_level: float) -> tuple[float, float]:
    """Returns the mean of `values`, and the half-width of its Student's t interval."""
    quantile = stats.t.ppf((1 + confidence_level) / 2, len(values) - 1)
    return float(values.mean()), float(quantile * stats.sem(values))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns `rows` under `header` as a Markdown table."""
    header_line, *row_lines = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([header_line, "|---" * len(header) + "|", *row_lines])


def has_diverged(trial: Json) -> bool:
    """Returns whether `trial` reached NaN or infinity, and so has tags but no metrics."""
    return DIVERGENCE_KEY in trial


def find_finished_trial(trials: Iterable[Json]) -> Json:
    """Returns the first of `trials` that did not diverge."""
    return next(trial for trial in trials if not has_diverged(trial))


def _format_divergence_blocks(trials: Iterable[Json]) -> list[str]:
    """Returns a paragraph and a table on the diverged `trials`, or no block if there is none."""
    rows = [
        (
            ", ".join(f"`{tag}={value}`" for tag, value in trial.items() if tag != DIVERGENCE_KEY),
            f"{trial[DIVERGENCE_KEY]:,}",
        )
        for trial in trials
        if has_diverged(trial)
    ]
    description = (
        "The following trials reached NaN or infinity. The means and figures omit them, and a "
        "claim that depends on one of them is not testable."
    )
    return [description, format_table(("Diverged trial", "Step"), rows)] if rows else []


def select_values(trials: Sequence[Json], key: str, **tags: object) -> np.ndarray:
    """Returns the metric `key` of each of `trials` that has `tags`.

    JSON's null is read as infinity. A diverged trial gives NaN, in the shape of the others' values.
    """
    values = (
        np.full(np.shape(find_finished_trial(trials)[key]), math.nan)
        if has_diverged(trial)
        else trial[key]
        for trial in trials
        if all(trial[tag] == value for tag, value in tags.items())
    )
    return np.array([math.inf if value is None else value for value in values])


def list_distinct_values(trials: Iterable[Json], key: str) -> list[Any]:
    """Returns the values of `key` in `trials`, in order of first appearance."""
    return list(dict.fromkeys(trial[key] for trial in trials))


def format_mean_std(values: np.ndarray, format_spec: str) -> str:
    """Returns "mean ± sample standard deviation" of `values`, or "∞" if one is infinite.

    NaN marks a diverged trial, which is counted but not averaged.
    """
    is_diverged = np.isnan(values)
    if is_diverged.all():
        return DIVERGED_CELL
    if is_diverged.any():
        finished_cell = format_mean_std(values[~is_diverged], format_spec)
        return f"{finished_cell} ({is_diverged.sum()} {DIVERGED_CELL})"
    if not np.isfinite(values).all():
        return "∞"
    if len(values) == 1:
        return f"{values.mean():{format_spec}}"
    return f"{values.mean():{format_spec}} ± {values.std(ddof=1):{format_spec}}"


def format_seed_count(trials: Iterable[Json]) -> str:
    """Returns the number of distinct seeds in `trials`, as in "3 seeds"."""
    seed_count = len(list_distinct_values(trials, "seed"))
    return "1 seed" if seed_count == 1 else f"{seed_count} seeds"


def format_tuning_note(tuning_results: Sequence[Json], best_settings: Json) -> str:
    """Returns a paragraph on the results of `ExperimentRunner.tune_learning_rates`."""
    if not tuning_results:
        return "The learning rates were not tuned."
    learning_rates = list_distinct_values(tuning_results, "learning_rate")
    candidates = ", ".join(f"{learning_rate:g}" for learning_rate in learning_rates)
    selected = ", ".join(
        f"{format(settings['learning_rate'], 'g') if settings else 'the default'} for `{method}`"
        for method, settings in best_settings.items()
    )
    return (
        f"Each method's learning rate was selected from {{{candidates}}}, using `ns` and a "
        f"separate tuning seed: {selected}. All methods share the other defaults, which were "
        "tuned for `probgan_psa`."
    )
