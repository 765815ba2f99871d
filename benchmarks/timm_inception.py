"""Times timm's Inception-v3 in float32, as the baseline for `inception_torchvision`.

For each line `LAYOUT BATCH_SIZE` on stdin, it prints the images per second of one pass over the
images. It depends only on PyTorch, timm and NumPy.
"""

import argparse
import importlib
import sys
import time

import numpy as np
import torch

MEMORY_FORMATS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
INPUT_SIZE = 299


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="an .npy file of uint8 RGB images in NHWC layout")
    parser.add_argument("outputs", help="the .npz file to write the features and logits to")
    arguments = parser.parse_args()
    images = torch.from_numpy(np.load(arguments.images))
    model = importlib.import_module("timm").create_model("inception_v3.tv_in1k", pretrained=True)

    def compute_features(batch: torch.Tensor, layout: str) -> torch.Tensor:
        pixels = batch.permute(0, 3, 1, 2) / 127.5 - 1
        pixels = pixels.contiguous(memory_format=MEMORY_FORMATS[layout])
        resized = torch.nn.functional.interpolate(pixels, INPUT_SIZE, mode="bilinear")
        return model.forward_head(model.forward_features(resized), pre_logits=True)

    for layout, batch_size in map(str.split, sys.stdin):
        model.eval().to(memory_format=MEMORY_FORMATS[layout])
        batches = images.split(int(batch_size))
        with torch.inference_mode():
            compute_features(batches[0], layout)  # the warm-up
            start_time = time.perf_counter()
            features = torch.cat([compute_features(batch, layout) for batch in batches])
            seconds = time.perf_counter() - start_time
            logits = model.fc(features)
        np.savez(arguments.outputs, features=features.numpy(), logits=logits.numpy())
        print(len(images) / seconds, flush=True)


if __name__ == "__main__":
    main()
