"""The versions that a finding on an NVIDIA card depends on, for every runtime that uses CUDA."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import ctypes
    import subprocess


def cuda_words() -> str:
    """Such as "driver 580.65.06, CUDA 13.0, cuDNN 9.14.0". Call it once the runtime has its GPU."""
    versions = {"driver": driver_version(), "CUDA": cuda_version(), "cuDNN": cudnn_version()}
    return ", ".join(f"{name} {version or 'unknown'}" for name, version in versions.items())


def driver_version() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0].strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def cuda_version() -> str:
    library, number = loaded_library("libcudart"), ctypes.c_int()
    if library is None or library.cudaRuntimeGetVersion(ctypes.byref(number)):
        return ""
    return f"{number.value // 1000}.{number.value % 1000 // 10}"


def cudnn_version() -> str:
    library = loaded_library("libcudnn")
    if library is None:
        return ""
    number = library.cudnnGetVersion()
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)  # cuDNN 9 added a digit.
    return f"{major}.{rest // 100}.{rest % 100}"


def loaded_library(name: str) -> Any:
    """The copy that this process uses. A search by name could find another, or load a second."""
    try:
        with open("/proc/self/maps") as maps:
            paths = [line.split(None, 5)[-1].strip() for line in maps if f"/{name}.so" in line]
        return ctypes.CDLL(paths[0]) if paths else None
    except OSError:
        return None
