#!/bin/sh
# Brings .venv up to date for `make`. With DEVICE=GPU and an NVIDIA card, it installs CUDA builds,
# unless EMULATE is set.
set -eu

python=.venv/bin/python
stamp=.venv/seqfuzz-installed
wanted="$(pwd) $(cat pyproject.toml constraints.txt scripts/setup.sh | cksum)"

install() {
    "$python" -m pip install --quiet --disable-pip-version-check -c constraints.txt "$@"
}

pin() {
    sed -n "s/^$1==//p" constraints.txt
}

# The highest value of a property among the cards. CUDA takes the fastest card first.
highest() {
    nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null |
        grep -E '^[0-9]+\.[0-9]' | sort -t. -k1,1n -k2,2n | tail -n 1
}

# Prints why CUDA 13 cannot run here, if it cannot.
cuda_obstacle() {
    driver=$(highest driver_version)
    capability=$(highest compute_cap)
    if [ -z "$driver" ]; then
        echo "nvidia-smi finds no working card. Run it to see why"
    elif [ "${driver%%.*}" -lt 580 ]; then
        echo "CUDA 13 needs NVIDIA driver 580 or newer, and this one is $driver"
    elif [ -z "$capability" ]; then
        echo "CUDA 13 needs compute capability 7.5 or higher, and nvidia-smi reports none"
    elif [ "${capability%%.*}${capability#*.}" -lt 75 ]; then
        echo "CUDA 13 needs compute capability 7.5 or higher, and this card has $capability"
    fi
}

install_cuda_13() {
    torch=torch
    if ! "$python" -c 'import torch; assert torch.version.cuda.startswith("13.")' 2>/dev/null; then
        torch="torch===$(pin torch)" # === refuses a build with a local label, such as +cpu.
    fi
    # One call, so that pip chooses a cuDNN and a cuBLAS that suit all three.
    install "$torch" 'jax[cuda13]' 'onnxruntime-gpu[cuda,cudnn]' || return 1
    # Both distributions own the folder onnxruntime/, so removing one takes the other's files.
    "$python" -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
    install onnxruntime-gpu || { install onnxruntime; return 1; }
}

if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        echo "error: seqfuzz needs python3 to be Python 3.11 or newer" >&2
        exit 2
    fi
    echo "Installing seqfuzz and the runtimes into .venv. The first time takes a few minutes." >&2
    "$python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear .venv
    rm -f "$stamp" "$stamp-gpu"
    extras="torch tensorflow jax keras-openvino litert tflite-micro polygraphy returnn tract dask"
    extras="$extras webgpu emulate genai transformers"
    # Some platforms have no wheel for one of the extras, and the other routes work without it.
    if ! install -e ".[dev,$(echo "$extras" | tr ' ' ,)]" 2>/dev/null; then
        install -e '.[dev]'
        for extra in $extras; do
            install -e ".[$extra]" ||
                echo "warning: $extra could not be installed. To try again, delete $stamp" >&2
        done
    fi
    # ExecuTorch also asks for what its other back ends and its own tests need, such as Core ML.
    { install pandas py-cpuinfo ruamel.yaml tabulate && install --no-deps executorch torchao; } ||
        echo "warning: executorch could not be installed. To try again, delete $stamp" >&2
    echo "$wanted" >"$stamp"
fi

device=$(echo "${DEVICE:-}" | tr '[:lower:]' '[:upper:]')
if [ "$device" != GPU ] || [ "${EMULATE:-0}" != 0 ] || ! command -v nvidia-smi >/dev/null; then
    exit 0
fi

# Not an error: the routes that need no CUDA may still have a GPU.
obstacle=$(cuda_obstacle)
if [ -n "$obstacle" ]; then
    echo "warning: the CUDA builds are not installed: $obstacle." >&2
    exit 0
fi

if [ ! -e "$stamp-gpu" ]; then
    echo "Installing the CUDA builds into .venv. They are several gigabytes." >&2
    if install_cuda_13; then
        touch "$stamp-gpu"
    else
        echo "warning: the CUDA builds could not be installed, so their routes may be left out" >&2
    fi
fi

# TensorFlow is built for CUDA 12, whose cuDNN would overwrite the files of CUDA 13's.
"$python" -m seqfuzz env create tensorflow-cuda >/dev/null ||
    echo "warning: TensorFlow's CUDA build could not be installed, so its routes are left out" >&2
