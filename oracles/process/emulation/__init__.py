"""Software GPUs: what a process needs in its environment to see them, and no other GPU."""

import os
import shutil
import time
from pathlib import Path

MARK = "emulated: "  # How the name of such a device begins.
COMPLAINT = "emulated device: "  # How `layer.c` begins a line with its compiler's first error.
DOUBT = "the emulated GPU ran a kernel that needs subgroups"  # Another line of `layer.c`'s.
SCRATCH = "{scratch}"  # In a variable, it stands for a folder that goes when the process does.

# Folders of an installation. Each driver has its own, as they are built on different LLVMs.
OPENCL, VULKAN, LOADERS, LAYER = "opencl", "vulkan", "loaders", "layer.so"
_KERNELS = "pocl"
_KERNELS_KEPT_SECONDS = 600

# Where hardware is asked for, a distribution's software drivers must not stand in for it.
HARDWARE_ONLY = {
    "VK_LOADER_DRIVERS_DISABLE": "*lvp*,*swiftshader*",
    "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "0",
}


def is_emulated(gpu: str | None) -> bool:
    return (gpu or "").startswith(MARK)


def variables(folder: Path) -> dict[str, str]:
    drivers = os.pathsep.join(map(str, (folder / VULKAN).glob("share/vulkan/icd.d/*.json")))
    libraries = [str(folder / LOADERS), os.environ.get("LD_LIBRARY_PATH")]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "OCL_ICD_VENDORS": str(folder / OPENCL / "etc/OpenCL/vendors"),
        "OPENCL_LAYERS": str(folder / LAYER),
        "POCL_CACHE_DIR": f"{SCRATCH}/{_KERNELS}",
        # The default method miscompiles a loop that reaches its barrier only on some turns.
        "POCL_WORK_GROUP_METHOD": "cbs",
        "VK_DRIVER_FILES": drivers,
        "VK_LOADER_DRIVERS_DISABLE": "",
        "MESA_SHADER_CACHE_DIR": str(folder / "shaders"),
        "XDG_RUNTIME_DIR": SCRATCH,
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        "CUDA_VISIBLE_DEVICES": "",
        # A campaign has a worker for each core.
        "POCL_CPU_MAX_CU_COUNT": "1",
        "LP_NUM_THREADS": "1",
    }


def in_scratch(environment: dict[str, str], scratch: str) -> dict[str, str]:
    return {name: value.replace(SCRATCH, scratch) for name, value in environment.items()}


def forget_old_kernels(scratch: Path) -> None:
    """PoCL keeps megabytes for each model, and never removes them."""
    for program in scratch.glob(f"{_KERNELS}/*/*/last_accessed"):
        if time.time() - program.stat().st_mtime > _KERNELS_KEPT_SECONDS:
            shutil.rmtree(program.parent, ignore_errors=True)
