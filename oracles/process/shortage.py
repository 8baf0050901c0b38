"""Failures that are the machine's and not the runtime's: a full disk, or a full GPU."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

LEAST_FREE_DISK = 4 * 2**20
# MiB: several times what a context and the largest case take.
LEAST_FREE_GPU = 2048
_GPU_IS_FULL = re.compile(
    r"(?i)cuda.{0,40}out.of.memory|(?:cublas|cudnn)_status_\w*alloc\w*_failed|resource_?exhausted"
    r"|failed to allocate memory for requested buffer|cl_mem_object_allocation_failure"
)


def require_space(folder: Path | str) -> None:
    if shutil.disk_usage(folder).free < LEAST_FREE_DISK:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def require_temporary_space() -> None:
    """A runtime that cannot write says so in words of its own, or crashes. So the disk is asked."""
    require_space(tempfile.gettempdir())


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def lacks_gpu_memory(message: str) -> bool:
    return bool(_GPU_IS_FULL.search(message))


def free_gpu_memory() -> int | None:
    """MiB on the card that CUDA would use. None where there is no NVIDIA card to ask."""
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or "0"
    asking = ["nvidia-smi", f"--id={card}", "--query-gpu=memory.free", "--format=csv,noheader"]
    try:
        answer = subprocess.run(asking, capture_output=True, timeout=30, check=True)
        return int(answer.stdout.split()[0])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
