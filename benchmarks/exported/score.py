"""Scores sample files on a GPU with timm's Inception-v3 and transformers' DINOv2.

python -m benchmarks.exported.score --reference=train.npz DIRECTORY/samples-*.npz

The metrics are those of `bin/evaluate --features=inception_torchvision` and `--features=dinov2`,
against the first images of the reference, as many as the file has. It prints a line of JSON each.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from torch import Tensor
from torch.nn.functional import interpolate

_BATCH_SIZE = 250
_NEIGHBOUR_COUNT = 5
_MAX_NEIGHBOUR_SAMPLES = 10_000
_SPLIT_SIZE = 5000  # of the Inception Score


class Scorer:
    """Holds both networks on `device`. Each `*_weights` is a Hub name or a local directory."""

    def __init__(self, inception_weights: str, dinov2_weights: str, device: str) -> None:
        source = "local-dir" if Path(inception_weights).is_dir() else "hf-hub"
        self._inception = timm.create_model(f"{source}:{inception_weights}", pretrained=True)
        self._inception.eval().to(device, memory_format=torch.channels_last)
        self._dinov2 = transformers.Dinov2Model.from_pretrained(dinov2_weights).float().to(device)
        self._device = device

    def _run_inception(self, images: Tensor) -> Tensor:
        inputs = interpolate(2 * images - 1, 299, mode="bilinear")
        return self._inception.forward_features(inputs).float().mean((2, 3))

    def _run_dinov2(self, images: Tensor) -> Tensor:
        mean = images.new_tensor(timm.data.IMAGENET_DEFAULT_MEAN)[:, None, None]
        stddev = images.new_tensor(timm.data.IMAGENET_DEFAULT_STD)[:, None, None]
        inputs = interpolate(images, 224, mode="bicubic", antialias=True).clamp(0, 1)  # as Pillow
        return self._dinov2((inputs - mean) / stddev).pooler_output.float()

    def _extract(self, run_network: Callable[[Tensor], Tensor], images: np.ndarray) -> Tensor:
        pixels = torch.tensor(images, device=self._device).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
        with torch.no_grad(), torch.autocast("cuda"):
            return torch.cat([run_network(batch / 255) for batch in pixels.split(_BATCH_SIZE)])

    def compute_features(self, images: np.ndarray) -> tuple[Tensor, Tensor]:
        """Returns the Inception and the DINOv2 features of uint8 NHWC `images`."""
        return self._extract(self._run_inception, images), self._extract(self._run_dinov2, images)

    def compute_metrics(
        self, features: tuple[Tensor, Tensor], reference: tuple[Tensor, Tensor]
    ) -> dict[str, float]:
        """Compares two results of `compute_features`, truncated to the same length."""
        count = min(len(features[0]), len(reference[0]))
        fake, fake_dinov2, real, real_dinov2 = (values[:count] for values in features + reference)
        with torch.no_grad():
            log_probabilities = self._inception.fc(fake).log_softmax(1)
        scores = [compute_inception_score(split) for split in log_probabilities.split(_SPLIT_SIZE)]
        return {
            "num": count,
            "fid": compute_frechet_distance(fake, real),
            "inception_score": float(np.mean(scores)),
            "precision": compute_manifold_fraction(fake, real),
            "recall": compute_manifold_fraction(real, fake),
            "dinov2_distance": compute_frechet_distance(fake_dinov2, real_dinov2),
        }


def compute_frechet_distance(first: Tensor, second: Tensor) -> float:
    covariances = [torch.cov(features.double().T) for features in (first, second)]
    eigenvalues, eigenvectors = torch.linalg.eigh(covariances[0])
    root = eigenvectors * eigenvalues.clamp(min=0).sqrt()
    cross_trace = torch.linalg.eigvalsh(root.T @ covariances[1] @ root).clamp(min=0).sqrt().sum()
    mean_distance = (first.mean(0) - second.mean(0)).square().sum()
    return float(mean_distance + (covariances[0] + covariances[1]).trace() - 2 * cross_trace)


def compute_inception_score(log_probabilities: Tensor) -> float:
    probabilities = log_probabilities.exp()
    divergences = (probabilities * (log_probabilities - probabilities.mean(0).log())).sum(1)
    return float(divergences.mean().exp())


def compute_manifold_fraction(queries: Tensor, centres: Tensor) -> float:
    """Returns the fraction of `queries` within the k-nearest-neighbour ball of any of `centres`."""
    queries, centres = queries[:_MAX_NEIGHBOUR_SAMPLES], centres[:_MAX_NEIGHBOUR_SAMPLES]
    radii = torch.cdist(centres, centres).kthvalue(_NEIGHBOUR_COUNT + 1).values
    return float((torch.cdist(queries, centres) <= radii).any(1).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help=".npz files of uint8 NHWC `images`")
    parser.add_argument("--reference", required=True, help="such a file, in random order")
    parser.add_argument("--inception", default="timm/inception_v3.tv_in1k")
    parser.add_argument("--dinov2", default="facebook/dinov2-small")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    scorer = Scorer(arguments.inception, arguments.dinov2, arguments.device)
    reference = scorer.compute_features(np.load(arguments.reference)["images"])
    for path in arguments.files:
        metrics = scorer.compute_metrics(
            scorer.compute_features(np.load(path)["images"]), reference
        )
        print(json.dumps({"file": path, **metrics}), flush=True)


if __name__ == "__main__":
    main()
