"""Fits a network's non-trainable matrices to the data, once, before the first step."""

import keras
import numpy as np

from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.data.dataset import Dataset
from probgan_tf.models import layers
from probgan_tf.runtime.linalg import compute_symmetric_power, compute_whitening_matrix

# The patch statistics come from a strided subsample of roughly these sizes.
_TARGET_IMAGE_COUNT = 500
_TARGET_PATCHES_PER_ROW = 10
_EIGENVALUE_EPSILON = 0.001  # added to eigenvalues of mean 1, so that the basis has full rank
_PIXEL_NOISE_VARIANCE = 0.01  # limits how much whitening amplifies low-variance directions


def initialize_from_data(
    model: keras.Model, dataset: Dataset, indices: np.ndarray | None = None
) -> None:
    """Fits the correlation roots and kernel bases of `model` to `dataset`.

    If `indices` are given, a whitening basis is fitted to those examples only.
    """
    for layer in model.layers:
        if isinstance(layer, layers.CorrelationTransform):
            layer.root.assign(compute_correlation_root(dataset))
        elif isinstance(layer, layers.EnsembleConv2DTranspose) and layer.basis is not None:
            basis = compute_patch_basis(dataset, layer.KERNEL_SIZE, layer.colouring_exponent)
            layer.basis.assign(basis)
        elif isinstance(layer, layers.EnsembleStridedConv2D) and layer.basis is not None:
            layer.basis.assign(compute_patch_whitening(dataset, layer.KERNEL_SIZE, indices))


def compute_correlation_root(dataset: Dataset) -> np.ndarray:
    """Returns the symmetric square root of the correlation matrix of `dataset`'s columns."""
    standardized_blocks = (
        dataset.transform.transform(block).astype(np.float64)
        for block in iterate_blocks(dataset.examples)
    )
    gram_matrix = np.asarray(sum(block.T @ block for block in standardized_blocks))
    return compute_symmetric_power(gram_matrix / len(dataset.examples), 0.5).astype(np.float32)


def compute_patch_basis(dataset: Dataset, kernel_size: int, exponent: float) -> np.ndarray:
    """Returns the second-moment matrix of `dataset`'s patches, raised to `exponent`.

    The patches are `kernel_size` pixels square. The result has a root-mean-square gain of 1.
    """
    patches = _extract_patches(dataset, kernel_size)
    moments, size = patches.T.astype(np.float64) @ patches, patches.shape[1]
    normalized = moments * size / moments.trace() + _EIGENVALUE_EPSILON * np.eye(size)
    basis = compute_symmetric_power(normalized, exponent).astype(np.float32)
    return np.asarray(basis * size**0.5 / np.linalg.norm(basis), np.float32)


def compute_patch_whitening(
    dataset: Dataset, kernel_size: int, indices: np.ndarray | None
) -> np.ndarray:
    """Returns the ZCA whitening matrix for the patches of `dataset` at `indices` (None for all)."""
    patches = _extract_patches(dataset, kernel_size, indices)
    return compute_whitening_matrix(patches, _PIXEL_NOISE_VARIANCE).astype(np.float32)


def _extract_patches(
    dataset: Dataset, kernel_size: int, indices: np.ndarray | None = None
) -> np.ndarray:
    """Returns normalised patches as [patch, height x width x channel]."""
    if indices is None:
        indices = np.arange(len(dataset.examples))
    image_stride = max(1, len(indices) // _TARGET_IMAGE_COUNT)
    images = dataset.get_normalized_examples(indices[::image_stride])
    image_size, channel_count = images.shape[2:]
    padding = (0, max(0, kernel_size - image_size))
    images = np.pad(images, [(0, 0), padding, padding, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(images, (kernel_size, kernel_size), (1, 2))
    patch_stride = max(1, image_size // _TARGET_PATCHES_PER_ROW)
    patches = np.moveaxis(windows[:, ::patch_stride, ::patch_stride], 3, 5)
    return patches.reshape(-1, kernel_size**2 * channel_count)
