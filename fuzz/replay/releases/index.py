"""A package's releases, as pip's own index and settings give them, each in an environment."""

import contextlib
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import environments
from seqfuzz.fuzz.installation.environments import Environment
from seqfuzz.oracles.availability import ONNXRUNTIME_GPU
from seqfuzz.strategies.text import one_line

ANSWER_SECONDS = 120

PIN = re.compile(r"([A-Za-z0-9][\w.-]*)==([\w.+!]+)", re.ASCII)


def releases_of(package: str, python: str) -> list[Version]:
    """The final releases that this Python could take, oldest first."""
    found, complaint = _ask_pip(python, package, wheels=False)
    if not found:
        raise BadInput(f"pip lists no release of {package}: {complaint}")
    return found


def environment_for(package: str, version: str, base: str = sys.executable) -> Environment:
    """The release over the packages of `base`. It is kept, so the next use costs nothing."""
    name = f"{canonicalize_name(package)}-{re.sub(r'[+!]', '_', version)}"
    name += "" if base == sys.executable else f"-{environments.LEGACY}"
    # Each release brings the CUDA that it was built for.
    extras = "[cuda,cudnn]" if canonicalize_name(package) == ONNXRUNTIME_GPU else ""
    environment = _environment(name, package, f"{package}{extras}=={version}", base)
    if extras:
        _link_cuda_libraries(environment)
    return environment


def _environment(name: str, package: str, requirement: str, base: str) -> Environment:
    packages, kept = (requirement,), environments.load(name)
    if kept and kept.packages == packages:
        if kept.lies_over(base):
            return kept
        environments.remove(name)  # Another installation of seqfuzz made it.
    # Compiling a runtime can take hours, so source is only for packages that never have a wheel.
    wheels_only = package if _ask_pip(base, package, wheels=True)[0] else None
    recipe = environments.Recipe(packages, base, layered=True, wheels_only=wheels_only)
    return environments.make(name, recipe)


def _link_cuda_libraries(environment: Environment) -> None:
    """ONNX Runtime seeks them beside itself, and pip leaves out those that the base has."""
    for own in environment.folder.glob("lib/*/site-packages"):
        lines = (line for layer in own.glob("*.pth") for line in layer.read_text().splitlines())
        below = [Path(line) for line in lines if os.path.isdir(line)]
        for library in (found for folder in below for found in folder.glob("nvidia/*/lib")):
            link = own / "nvidia" / library.parent.name
            link.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                link.symlink_to(library.parent)


@functools.cache
def _ask_pip(python: str, package: str, wheels: bool) -> tuple[list[Version], str]:
    command = [python, "-I", "-m", "pip", "index", "versions", "--disable-pip-version-check"]
    command += [*["--only-binary=:all:"] * wheels, "--", package]
    try:
        done = environments.run_quietly(command, ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        raise BadInput(f"pip's index gave no answer in {ANSWER_SECONDS} s") from None
    listing = re.search(r"Available versions: (.*)", done.stdout)
    versions = filter(None, map(parse_version, listing[1].split(",") if listing else ()))
    return sorted(set(versions)), one_line(done.stderr.strip().rpartition("\n")[2])


def parse_version(text: str) -> Version | None:
    """Without a local label such as +cpu, which names a build and not a release."""
    try:
        return Version(Version(text).public)
    except InvalidVersion:
        return None
