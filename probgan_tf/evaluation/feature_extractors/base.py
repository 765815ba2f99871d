"""The interface of a feature extractor, and helpers to build one."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from probgan_tf.runtime import hardware
from probgan_tf.runtime.progress import track_progress

# Maps uint8 RGB images in NHWC layout to features [image, feature].
type EmbeddingFunction = Callable[[np.ndarray], np.ndarray]
type ForwardPass = Callable[[tf.Tensor], tf.Tensor]

_CPU_BATCH_SIZE = 8  # small enough for the activations to stay in the CPU's cache
_GPU_BATCH_SIZE = 128


@dataclasses.dataclass(frozen=True)
class FeatureExtractor:
    """A loaded feature network.

    Attributes:
        checksum: The SHA-256 of its weights file.
        preprocessing: A description that is hashed into cache keys and stored selection scores.
            Change it if, and only if, the features change.
        class_weights: The matrix from features to logits, if it supports the Inception score.
        class_bias: The bias that the Inception score adds to the logits.
    """

    name: str
    checksum: str
    preprocessing: str
    feature_count: int
    embed_images: EmbeddingFunction
    class_weights: np.ndarray | None = None
    class_bias: np.ndarray | float = 0.0

    def extract_features(
        self, batches: Iterable[np.ndarray], count: int, progress_title: str
    ) -> np.ndarray:
        """Returns the features [image, feature] of the `count` uint8 images in `batches`.

        The images are greyscale or RGB. `progress_title` labels the progress bar.
        """
        features, start = np.empty((count, self.feature_count), np.float32), 0
        batch_size = _GPU_BATCH_SIZE if hardware.has_gpu() else _CPU_BATCH_SIZE
        with track_progress(None, progress_title, "image", total=count) as progress_bar:
            for batch in _rebatch_images(batches, batch_size):
                rgb_images = np.broadcast_to(batch, (*batch.shape[:3], 3))
                with hardware.disable_tf32():
                    features[start : start + len(batch)] = self.embed_images(rgb_images)
                start += len(batch)
                progress_bar.update(len(batch))
        return features


def _rebatch_images(batches: Iterable[np.ndarray], batch_size: int) -> Iterator[np.ndarray]:
    """With a fixed `batch_size`, rounding does not depend on how the source was batched."""
    images = itertools.chain.from_iterable(batches)
    return (np.stack(batch) for batch in itertools.batched(images, batch_size, strict=False))


def trace_forward(forward: ForwardPass, image_size: int | None = None) -> EmbeddingFunction:
    """Traces `forward`, which takes float32 pixels in [0, 255], once for all batch sizes.

    If `image_size` is None, the result accepts any height and width.
    """
    signature = [tf.TensorSpec([None, image_size, image_size, 3], tf.uint8)]
    traced = tf.function(lambda x: forward(tf.cast(x, tf.float32)), signature, autograph=False)
    return lambda images: np.asarray(traced(tf.constant(images)))


def fold_batch_norm(
    kernel: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    beta: np.ndarray,
    gamma: np.ndarray | float,
    epsilon: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and bias that equal a convolution by the HWIO `kernel`, then batch norm.

    The batch norm is gamma (x - mean) / sqrt(variance + epsilon) + beta.
    """
    scale = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
    return (kernel * scale).astype(np.float32), (beta - mean * scale).astype(np.float32)
