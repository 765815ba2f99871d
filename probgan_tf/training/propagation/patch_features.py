"""Unsupervised image features for label propagation.

One layer of spherical k-means on whitened patches (Coates and Ng, 2012), average-pooled over a
coarse grid and projected on its principal components.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from probgan_tf.data.blocks import split_batches
from probgan_tf.runtime.linalg import compute_whitening_matrix
from probgan_tf.runtime.progress import track_progress

_MAX_IMAGE_SIZE = 32
_KERNEL_SIZE = 5
_POOLING_GRID_SIZE = 7
_FILTER_COUNT = 64
_KMEANS_ITERATIONS = 5
_ACTIVATION_THRESHOLD = 1.5
_PATCH_COUNT = 30_000
_MAX_FITTED_IMAGES = 2000
_BATCH_SIZE = 50
_COMPONENT_COUNT = 128
_WHITENING_EXPONENT = 0.1  # of the components' variances; 0.5 is full whitening
_PIXEL_NOISE_VARIANCE = 0.02  # regularises the whitening of patches
_CONTRAST_EPSILON = 0.002  # regularises the contrast normalisation of filter responses
_MIN_RELATIVE_EIGENVALUE = 1e-6
_EPSILON = 1e-12


def fit_patch_features(
    images: np.ndarray, random: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Fits a feature extractor to a subset of the uint8 `images`, drawn with `random`.

    Returns:
        A function from uint8 images of the same shape to unit vectors [image, feature].
    """
    subset = images[np.sort(random.permutation(len(images))[:_MAX_FITTED_IMAGES])]
    batches = split_batches(subset, _BATCH_SIZE)
    filters = _fit_filters(np.concatenate([_preprocess_images(batch) for batch in batches]), random)
    encode_batch = tf.function(
        lambda batch: _compute_pooled_activations(_preprocess_images(batch), filters),
        autograph=False,
    )
    activations = np.concatenate([encode_batch(batch) for batch in batches])
    mean = activations.mean(axis=0)
    projection = _fit_pca_projection(activations - mean)

    def extract_features(images: np.ndarray) -> np.ndarray:
        batches = track_progress(split_batches(images, _BATCH_SIZE), "Patch features", "batch")
        features = [(encode_batch(batch).numpy() - mean) @ projection for batch in batches]
        return _normalize_rows(np.concatenate(features))

    return extract_features


def _preprocess_images(images: np.ndarray) -> tf.Tensor:
    """Downsamples large images, and rescales the pixels to [-1, 1]."""
    image_size = min(images.shape[1], _MAX_IMAGE_SIZE)
    return tf.image.resize(images, [image_size, image_size], "area") / 127.5 - 1


def _fit_filters(images: np.ndarray, random: np.random.Generator) -> tf.Tensor:
    """Returns a convolution kernel that centres and whitens a patch, then applies the centroids."""
    patches = _sample_patches(images, random)
    patch_size = patches.shape[1]
    centring = np.eye(patch_size) - 1 / patch_size
    patches = patches @ centring
    whitening = centring @ compute_whitening_matrix(patches, _PIXEL_NOISE_VARIANCE)
    patches = patches @ whitening
    centroids = _normalize_rows(random.normal(size=(_FILTER_COUNT, patch_size)))
    for _ in range(_KMEANS_ITERATIONS):
        responses = patches @ centroids.T
        assignments = np.where(responses == responses.max(axis=1, keepdims=True), responses, 0)
        centroids = _normalize_rows(centroids + assignments.T @ patches)
    kernel = (whitening @ centroids.T).reshape(_KERNEL_SIZE, _KERNEL_SIZE, -1, _FILTER_COUNT)
    return tf.constant(kernel, tf.float32)


def _sample_patches(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns flattened patches [patch, value] from random positions."""
    windows = np.lib.stride_tricks.sliding_window_view(
        _pad_images(images), (_KERNEL_SIZE, _KERNEL_SIZE), axis=(1, 2)
    )
    indices = tuple(random.integers(size, size=_PATCH_COUNT) for size in windows.shape[:3])
    return np.moveaxis(windows[indices], 1, 3).reshape(_PATCH_COUNT, -1)


def _pad_images(images: np.ndarray | tf.Tensor) -> tf.Tensor:
    padding = [_KERNEL_SIZE // 2, _KERNEL_SIZE // 2]
    return tf.pad(images, [[0, 0], padding, padding, [0, 0]], constant_values=-1)


def _compute_pooled_activations(images: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
    # A stride of 2 would alias, which costs 4 points of accuracy on Fashion-MNIST.
    responses = tf.nn.conv2d(_pad_images(images), filters, 1, "VALID")
    contrast = tf.sqrt(tf.reduce_mean(tf.square(responses), -1, keepdims=True) + _CONTRAST_EPSILON)
    activations = tf.nn.relu(responses / contrast - _ACTIVATION_THRESHOLD)
    stride = max(1, images.shape[1] // _POOLING_GRID_SIZE)
    pool_size = min(2 * stride, images.shape[1])
    means = tf.nn.avg_pool2d(activations, pool_size, stride, "VALID")
    return tf.reshape(tf.sqrt(means), [images.shape[0], -1])


def _fit_pca_projection(centred_rows: np.ndarray) -> np.ndarray:
    """Returns the partly whitened principal axes [column, component], from the Gram matrix."""
    eigenvalues, eigenvectors = np.linalg.eigh(centred_rows @ centred_rows.T)
    eigenvalues, eigenvectors = eigenvalues[-_COMPONENT_COUNT:], eigenvectors[:, -_COMPONENT_COUNT:]
    min_eigenvalue = _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1] + _EPSILON
    scales = eigenvalues.clip(min_eigenvalue) ** (-0.5 - _WHITENING_EXPONENT)
    return np.asarray(centred_rows.T @ eigenvectors * scales)


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _EPSILON))
