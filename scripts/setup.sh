#!/bin/sh
# Brings .venv up to date for `make`. With DEVICE=GPU and an NVIDIA driver, it installs GPU builds.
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

if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        echo "error: seqfuzz needs python3 to be Python 3.11 or newer" >&2
        exit 2
    fi
    echo "Installing seqfuzz and the runtimes into .venv. The first time takes a few minutes." >&2
    "$python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear .venv
    rm -f "$stamp" "$stamp-gpu"
    extras="torch tensorflow jax keras-openvino litert tflite-micro polygraphy returnn tract dask"
    # Some platforms have no wheel for one of the extras, and the other routes work without it.
    if ! install -e ".[dev,$(echo "$extras" | tr ' ' ,)]" 2>/dev/null; then
        install -e '.[dev]'
        for extra in $extras; do
            install -e ".[$extra]" ||
                echo "warning: $extra could not be installed. To try again, delete $stamp" >&2
        done
    fi
    echo "$wanted" >"$stamp"
fi

device=$(echo "${DEVICE:-}" | tr '[:lower:]' '[:upper:]')
if [ "$device" = GPU ] && [ ! -e "$stamp-gpu" ] && nvidia-smi -L >/dev/null 2>&1; then
    echo "Installing the CUDA builds into .venv. They are several gigabytes." >&2
    complete=yes
    # First, as it alone is built for CUDA 12: where cuDNN's files clash, the others' should win.
    install 'tensorflow[and-cuda]' || complete=no
    # Both distributions own the folder onnxruntime/, so only one may be there.
    "$python" -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
    install 'onnxruntime-gpu[cuda,cudnn]' || { complete=no; install onnxruntime; }
    if ! "$python" -c 'import sys, torch; sys.exit(not torch.backends.cuda.is_built())'; then
        # === refuses a build with a local label, such as +cpu.
        install "torch===$(pin torch)" || complete=no
    fi
    install 'jax[cuda13]' || complete=no
    if [ "$complete" = yes ]; then
        touch "$stamp-gpu"
    else
        echo "warning: a CUDA build could not be installed, so its route will be left out" >&2
    fi
fi
