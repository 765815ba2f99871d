#!/usr/bin/env bash
# Usage: install.sh UV wheel|git
# Installs the committed tree, as a wheel or from a git URL, into a clean environment outside
# the checkout, and runs every command there. It uses no lock file, since users have none.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
uv=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root/.python-version" .
"$uv" venv --quiet environment
package="git+file://$root"
if [ "$2" = wheel ]; then
    git clone --quiet "$root" source
    "$uv" build --quiet --wheel --out-dir . source
    package=$(echo probgan_tf-*.whl)
fi
"$uv" pip install --quiet --python environment "$package"

PATH=$scratch/environment/bin:$PATH
probgan --help
probgan train --dataset=synthetic --config=paper --dry_run | grep -x 'width: 1000'
probgan train --dataset=synthetic --config=smoke --workdir=vectors
# These share one process, so that they import TensorFlow once.
python - <<'PYTHON'
import numpy as np

from probgan_tf.cli.main import main

images = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
np.savez("images.npz", images=images, labels=np.arange(40) % 2)
for command in (
    "reproduce --experiment=categorical --scale=smoke --workdir=results",
    "prepare --dataset=images.npz --out=data.npz",
    "train --dataset=data.npz --config=smoke --num_labels=20 --workdir=run",
    "evaluate --ckpt=run",
    "sample --ckpt=run --out=grid.png",
    "predict --ckpt=run --inputs=data.npz --out=predictions.csv",
    "export --ckpt=run --out=model",
):
    assert main(command.split()) == 0, command
PYTHON
ls results/categorical.md grid.png predictions.csv model/saved_model.pb environment/lib/*/site-packages/probgan_tf/py.typed
