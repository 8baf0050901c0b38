"""Install the software GPUs: PoCL for OpenCL and Mesa's lavapipe for Vulkan, from conda-forge."""

import asyncio
import hashlib
import importlib.util
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.process import emulation
from seqfuzz.strategies.text import one_line

_SOURCES = Path(emulation.__file__).parent
_DRIVERS = {
    emulation.OPENCL: ("pocl-cpu=7.1", "ocl-icd=2.3.4", "opencl-headers"),
    emulation.VULKAN: ("mesa-lavapipe=26.2.3", "libvulkan-loader"),
}
# Only these go on the workers' library path. The drivers need a newer C++ library than some
# systems have, and the runtimes load theirs first.
_SHARED = {
    emulation.OPENCL: ("libOpenCL.so.1",),
    emulation.VULKAN: ("libvulkan.so.1", "libstdc++.so.6"),
}


def contents() -> tuple[str, ...]:
    """What an installation holds. One that holds anything else is out of date."""
    layer = b"".join((_SOURCES / name).read_bytes() for name in ("layer.c", "prelude.cl"))
    drivers = (package for packages in _DRIVERS.values() for package in packages)
    return (*drivers, f"seqfuzz-layer={hashlib.sha256(layer).hexdigest()[:8]}")


def require_tools() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise BadInput("the emulated GPUs need Linux on x86_64")
    if missing := [tool for tool in ("cc", "ld") if shutil.which(tool) is None]:
        raise BadInput(
            f"the emulated GPUs need a C compiler and linker, and {' and '.join(missing)} cannot "
            "be found. On Debian or Ubuntu: apt install gcc libc6-dev"
        )
    if importlib.util.find_spec("rattler") is None:
        raise BadInput("setting up the emulated GPUs needs py-rattler: pip install py-rattler")


def build(folder: Path, destination: Path) -> None:
    """Fill `folder` with what works once it has been renamed to `destination`."""
    (folder / emulation.LOADERS).mkdir(parents=True)
    try:
        asyncio.run(_install(folder, destination))
    except Exception as error:  # rattler's errors have no common base.
        said = one_line(str(error))[:300]
        raise BadInput(f"installing the drivers failed, and nothing was kept:\n  {said}") from None
    shutil.rmtree(folder / "downloads")
    for driver, libraries in _SHARED.items():
        for name in libraries:
            (folder / emulation.LOADERS / name).symlink_to(Path("..", driver, "lib", name))
    headers, layer = folder / emulation.OPENCL / "include", folder / emulation.LAYER
    command = ["cc", "-O2", "-shared", "-fPIC", f"-I{headers}", "layer.c", "-o", str(layer)]
    done = subprocess.run(command, cwd=_SOURCES, capture_output=True, text=True, check=False)
    if done.returncode:
        said = one_line(done.stderr)[:300]
        raise BadInput(f"compiling the OpenCL layer failed, and nothing was kept:\n  {said}")


async def _install(folder: Path, destination: Path) -> None:
    import rattler

    cache = folder / "downloads"
    gateway = rattler.Gateway(cache_dir=cache / "index")
    for driver, packages in _DRIVERS.items():
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            folder / driver,
            cache_dir=cache / "packages",
            show_progress=False,
            alternative_target_prefix=destination / driver,
        )
