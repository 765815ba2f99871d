"""Baseline generators for tables. The script runs `ctgan` in an environment of its own.

PYTHON benchmarks/table_baselines.py TRAIN.csv OUT.csv SECONDS SEED
"""

import contextlib
import json
import sys
import time

import numpy as np
import pandas as pd

SAMPLE_COUNT = 20_000
_COMPONENT_COUNTS = (1, 2, 4, 8, 16, 32, 64)


def sample_gaussian_mixture(frame: pd.DataFrame, row_count: int, seed: int) -> pd.DataFrame:
    """Samples a Gaussian mixture on the normal scores of the columns' ranks, with random ties.

    Its number of components maximises the likelihood of a fifth of the rows.
    """
    from scipy import special
    from sklearn.mixture import GaussianMixture

    random = np.random.default_rng(seed)
    orders = {
        name: frame[name].iloc[random.permutation(len(frame))].sort_values(kind="stable")
        for name in frame
    }
    ranks = np.column_stack([order.index.get_indexer(frame.index) for order in orders.values()])
    scores = special.ndtri((ranks + 0.5) / len(frame))
    validation, training = np.split(random.permutation(scores), [len(frame) // 5])
    component_count = max(
        (count for count in _COMPONENT_COUNTS if count < len(training)),
        key=lambda count: GaussianMixture(count, random_state=seed).fit(training).score(validation),
    )
    samples = GaussianMixture(component_count, random_state=seed).fit(scores).sample(row_count)[0]
    indices = (special.ndtr(random.permutation(samples)) * len(frame)).clip(max=len(frame) - 1)
    return pd.DataFrame(
        {
            name: order.iloc[column_indices].to_numpy()
            for (name, order), column_indices in zip(
                orders.items(), indices.T.astype(int), strict=True
            )
        }
    )


class _TimeLimitError(Exception):
    """Ends CTGAN's training, which has no callback."""


def run_ctgan(training_path: str, output_path: str, seconds: float, seed: int) -> None:
    """Trains CTGAN with its defaults for at most `seconds` after its preprocessing."""
    import ctgan

    frame = pd.read_csv(training_path)
    text_columns = frame.select_dtypes(exclude="number").columns.tolist()
    frame[text_columns] = frame[text_columns].astype(object).fillna("")
    frame = frame.dropna()  # it rejects missing numbers
    model, start_time, call_times = ctgan.CTGAN(), time.perf_counter(), list[float]()
    model.set_random_state(seed)
    apply_activation = model._apply_activate

    def check_time(outputs: object) -> object:
        call_times.append(time.perf_counter())
        if call_times[-1] - call_times[0] > seconds:
            raise _TimeLimitError
        return apply_activation(outputs)

    model._apply_activate = check_time
    with contextlib.suppress(_TimeLimitError):
        model.fit(frame, text_columns)
    model._apply_activate = apply_activation
    epochs = len(call_times) / 2 / max(1, len(frame) // model._batch_size)
    print(json.dumps({"seconds": time.perf_counter() - start_time, "epochs": epochs}))
    model.sample(SAMPLE_COUNT).to_csv(output_path, index=False)


if __name__ == "__main__":
    run_ctgan(sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4]))
