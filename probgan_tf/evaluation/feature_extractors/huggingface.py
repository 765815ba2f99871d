"""Downloads and reads the feature extractors whose PyTorch weights are on huggingface.co."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from probgan_tf.errors import FeatureError
from probgan_tf.evaluation.feature_extractors.base import (
    FeatureExtractor,
    ForwardPass,
    fold_batch_norm,
    trace_forward,
)

type Weights = dict[str, np.ndarray]

INPUT_SIZE = 224
_WEIGHTS_FILE_NAME = "model.safetensors"
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_STDDEV = np.array([0.229, 0.224, 0.225], np.float32) * 255


def load_hub_model[Model](
    name: str,
    repository: str,
    revision: str,
    build_model: Callable[[Weights, str], Model],
    weights_path: Path | None,
) -> Model:
    """Returns the result of `build_model` for a safetensors file.

    Args:
        name: The extractor's value of the `features` setting.
        repository: The repository on huggingface.co.
        revision: The commit hash of the weights in `repository`.
        build_model: Takes the file's weights and its SHA-256. It raises KeyError or ValueError for
            the weights of another network.
        weights_path: A local safetensors file. None downloads it once.

    Raises:
        FeatureError: If an optional package is missing, the download fails, or the file holds
            other weights.
    """
    try:
        import safetensors.numpy

        weights_path = weights_path or _download_weights(name, repository, revision)
    except ImportError as error:
        raise FeatureError(
            f'`features="{name}"` needs the package {error.name}. Install the optional '
            "dependencies: in probgan_tf's checkout, run pip install '.[features]'."
        ) from None
    content = weights_path.read_bytes()
    try:
        return build_model(safetensors.numpy.load(content), hashlib.sha256(content).hexdigest())
    except safetensors.SafetensorError, KeyError, ValueError:
        raise FeatureError(
            f"{weights_path} does not hold the weights of {name}. Give {_WEIGHTS_FILE_NAME} from "
            f"huggingface.co/{repository} as `feature_weights`."
        ) from None


def load_hub_extractor(
    name: str,
    repository: str,
    revision: str,
    feature_count: int,
    build_forward: Callable[[Weights], ForwardPass],
    weights_path: Path | None,
) -> FeatureExtractor:
    """Returns an extractor that resizes images to 224 px and applies ImageNet normalisation.

    `build_forward` returns the network, which has `feature_count` outputs. See `load_hub_model`
    for the other arguments and the errors.
    """

    def build_extractor(weights: Weights, checksum: str) -> FeatureExtractor:
        forward = build_forward(weights)
        embed_resized = trace_forward(
            lambda images: forward((images - _IMAGENET_MEAN) / _IMAGENET_STDDEV), INPUT_SIZE
        )
        # The first call traces the network, which checks the weights' names and shapes.
        embed_resized(np.zeros((1, INPUT_SIZE, INPUT_SIZE, 3), np.uint8))
        return FeatureExtractor(
            name,
            checksum,
            f"Pillow bicubic to {INPUT_SIZE} px, ImageNet mean and deviation",
            feature_count,
            lambda images: embed_resized(np.stack([_resize_image(image) for image in images])),
        )

    return load_hub_model(name, repository, revision, build_extractor, weights_path)


def read_folded_conv(
    weights: Weights, conv_name: str, norm_name: str, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the HWIO kernel and the bias of a PyTorch convolution followed by batch norm."""
    return fold_batch_norm(
        kernel=weights[f"{conv_name}.weight"].transpose(2, 3, 1, 0),
        mean=weights[f"{norm_name}.running_mean"],
        variance=weights[f"{norm_name}.running_var"],
        beta=weights[f"{norm_name}.bias"],
        gamma=weights[f"{norm_name}.weight"],
        epsilon=epsilon,
    )


def _download_weights(name: str, repository: str, revision: str) -> Path:
    import huggingface_hub

    try:
        # With a commit hash as the revision, a cached file needs no network access.
        path = huggingface_hub.hf_hub_download(repository, _WEIGHTS_FILE_NAME, revision=revision)
    except Exception as error:  # its HTTP client's timeouts share no base class with OSError
        raise FeatureError(
            f"Cannot download the weights of {name}: {error}\nDownload {_WEIGHTS_FILE_NAME} from "
            f"huggingface.co/{repository}, and give it as `feature_weights`."
        ) from None
    return Path(path)


def _resize_image(image: np.ndarray) -> np.ndarray:
    return np.asarray(
        Image.fromarray(image).resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC)
    )
