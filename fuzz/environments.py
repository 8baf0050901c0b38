"""Named environments for workers: an old release to fuzz, or the legacy systems' Python 3.8."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.text import one_line, suggestion

FORMAT = 1
MANIFEST = "seqfuzz-environment.json"

LEGACY = "legacy"
LEGACY_PYTHON = "3.8"
LEGACY_PACKAGES = (
    *("torch==1.10.2", "numpy==1.23.5", "protobuf==3.19.6", "future", "six"),
    *("tensorflow-cpu==2.8.4", "returnn==1.20220407.140523", "better_exchook"),
    "pytorch-to-returnn==1.20220408.110245",
)


@attrs.frozen
class Environment:
    name: str
    folder: Path
    packages: tuple[str, ...]
    layered: bool  # Whether it takes every other package from seqfuzz's own environment.

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    def owns(self, module: str) -> bool:
        """Whether the top-level module is installed here, and not just seen through a layer."""
        return any(self.folder.glob(f"lib/*/site-packages/{module}"))


def root() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(
        os.environ.get("SEQFUZZ_ENVIRONMENTS") or Path(data, "seqfuzz/environments")
    ).absolute()


def names() -> list[str]:
    return sorted(path.parent.name for path in root().glob(f"[!.]*/{MANIFEST}"))


def load(name: str) -> Environment | None:
    if name not in names():
        return None
    path = root() / name / MANIFEST
    try:
        plain = json.loads(path.read_bytes())
        if plain["format"] > FORMAT:
            raise BadInput(f"{path} has format {plain['format']}, from a newer seqfuzz")
        return Environment(
            name, path.parent, tuple(map(str, plain["packages"])), bool(plain["layered"])
        )
    except (ValueError, KeyError, TypeError):
        raise BadInput(
            f"{path} is damaged. Run `seqfuzz env remove {name}`, and create it again."
        ) from None


def create(name: str, packages: Sequence[str], python: str | None) -> Environment:
    """Build it in a hidden folder, which gets its name only once it is complete."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise BadInput(
            f"{name!r} cannot name an environment. Use letters, digits, '.', '_' and '-'."
        )
    if name == LEGACY and not packages:
        packages = LEGACY_PACKAGES
    if not packages:
        raise BadInput(f"name the packages, as in `seqfuzz env create {name} openvino==2026.1.0`")
    with _locked(name):
        if existing := load(name):
            if existing.packages == tuple(packages) and existing.python.exists():
                return existing
            raise BadInput(
                f"{name} exists with other packages, or without its Python. "
                f"Run `seqfuzz env remove {name}` first."
            )
        if (root() / name).exists():
            raise BadInput(f"{root() / name} exists, and is not an environment of seqfuzz's")
        python = python or (_find_python(LEGACY_PYTHON) if name == LEGACY else None)
        print(f"Creating {name}. Large packages take a few minutes.", file=sys.stderr)
        with _partial(name) as folder:
            _build(folder, packages, python)
            manifest = {"format": FORMAT, "packages": list(packages), "layered": python is None}
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
            folder.rename(root() / name)
    return Environment(name, root() / name, tuple(packages), layered=python is None)


def remove(name: str) -> None:
    if name not in names():
        hint = suggestion(name, names()) if names() else "There are none."
        raise BadInput(f"there is no environment {name!r}. {hint}")
    with _locked(name), _partial(name) as folder:
        (root() / name).rename(folder)


@contextlib.contextmanager
def _locked(name: str) -> Iterator[None]:
    root().mkdir(parents=True, exist_ok=True)
    descriptor = os.open(root(), os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another change to {root()}, before {name}.", file=sys.stderr)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _partial(name: str) -> Iterator[Path]:
    """A hidden folder that goes however the block ends. What `kill -9` left goes next time."""

    def sweep() -> None:
        for leftover in root().glob(".*.partial"):
            shutil.rmtree(leftover, ignore_errors=True)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    sweep()
    try:
        yield root() / f".{name}.partial"
    finally:
        sweep()
        signal.signal(signal.SIGTERM, previous)


def _build(folder: Path, packages: Sequence[str], python: str | None) -> None:
    if python and shutil.which(python) is None:
        raise BadInput(f"the interpreter {python} does not exist or is not executable")
    _run([python or sys.executable, "-m", "venv", str(folder)], "making the environment")
    if python is None:
        [packages_folder] = folder.glob("lib/*/site-packages")
        (packages_folder / "seqfuzz-base.pth").write_text("\n".join(site.getsitepackages()) + "\n")
    # Compiling the modules that are never imported would take a third of the time.
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "--disable-pip-version-check"]
    _run([*pip, "--no-compile", "--quiet", "--", "numpy", *packages], "pip")


def _run(command: list[str], what: str) -> None:
    from seqfuzz.oracles.worker import die_with_parent

    parent = os.getpid()
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
        preexec_fn=lambda: die_with_parent(parent),
    )
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        said = "".join(f"\n  {one_line(line)[:300]}" for line in lines)
        raise BadInput(f"{what} failed, and nothing was kept:{said}")


def _find_python(version: str) -> str:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [
        f"python{version}",
        *pyenv.glob(f"versions/{version}.*/bin/python"),
        *Path.home().glob(f".local/share/uv/python/cpython-{version}.*/bin/python{version}"),
    ]
    for candidate in filter(shutil.which, map(str, candidates)):
        # A version manager's stub is there even when its Python is not.
        answer = subprocess.run(
            [candidate, "--version"], capture_output=True, text=True, check=False
        )
        if answer.stdout.startswith(f"Python {version}."):
            return candidate
    raise BadInput(
        f"the legacy environment needs Python {version}, and none was found.\n"
        f"Get one with `pyenv install {version}` or `uv python install {version}`, "
        "or name one with --python PATH."
    )
