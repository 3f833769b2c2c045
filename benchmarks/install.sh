#!/usr/bin/env bash
# Install what the benchmarks compare with. `make install-benchmarks` runs this, and sets UV.
# They also need wrk and Fashion-MNIST. On Debian: apt-get install wrk dataset-fashion-mnist
set -euo pipefail
cd "$(dirname "$0")/.."
install="$UV pip install --quiet --python"

$install .venv --constraint constraints.txt --group benchmarks
# It asks for torchvision, which its detectors do not use.
$install .venv --no-deps pytorch-ood==0.4.0

# Each server has pins of its own, so each gets an environment, with what `Predictor` needs.
server() {
    $UV venv --quiet --clear "build/peers/$1"
    $install "build/peers/$1" "${@:2}" \
        onnxruntime==1.32.0 orjson pillow 'tokenizers<0.24' pydantic-settings httpx
}
server mosec mosec==0.9.8
server mosec-torch mosec==0.9.8 --constraint constraints.txt torch transformers
server mlserver mlserver==1.7.1 uvloop==0.21.0
server kserve kserve==0.21.0
