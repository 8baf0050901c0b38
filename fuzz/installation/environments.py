"""Named environments for workers: an old release, the legacy systems, or software GPUs."""

import contextlib
import functools
import importlib.metadata
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.installation import emulator
from seqfuzz.fuzz.store.locking import locked
from seqfuzz.oracles.process.emulation import LAYER
from seqfuzz.strategies.text import one_line, suggestion

FORMAT = 1
MANIFEST = "seqfuzz-environment.json"
_LAYER = "seqfuzz-base.pth"

LEGACY = "legacy"
LEGACY_PYTHON = "3.8"
LEGACY_PACKAGES = (
    *("torch==1.10.2", "numpy==1.23.5", "protobuf==3.19.6", "future", "six"),
    *("tensorflow-cpu==2.8.4", "returnn==1.20220407.140523", "better_exchook"),
    "pytorch-to-returnn==1.20220408.110245",
)
EMULATED = "emulated"
# TensorFlow is built for another CUDA than the other runtimes, and their libraries' files clash.
TENSORFLOW_CUDA = "tensorflow-cuda"


@attrs.frozen
class Environment:
    name: str
    folder: Path
    packages: tuple[str, ...]
    layered: bool  # Whether it takes every other package from seqfuzz's own environment.

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    @property
    def is_emulator(self) -> bool:
        """It holds drivers, and no Python."""
        return (self.folder / LAYER).exists()

    def owns(self, module: str) -> bool:
        """Whether the top-level module is installed here, and not just seen through a layer."""
        return any(self.folder.glob(f"lib/*/site-packages/{module}"))

    def lies_over(self, python: str) -> bool:
        layers = [path.read_text() for path in self.folder.glob(f"lib/*/site-packages/{_LAYER}")]
        return self.python.exists() and layers == [_site_packages(python)]


@attrs.frozen
class Recipe:
    packages: tuple[str, ...]
    python: str
    layered: bool  # Whether it sees the packages of `python`, below its own.
    wheels_only: str | None = None  # A package that is not to be built from source.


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
    """What `seqfuzz env create` does."""
    if name == EMULATED and not packages:
        return _make_emulator()
    if name == TENSORFLOW_CUDA and not packages:
        packages = [_tensorflow_with_cuda()]
    if name == LEGACY and not packages:
        packages = LEGACY_PACKAGES
    if not packages:
        raise BadInput(f"name the packages, as in `seqfuzz env create {name} openvino==2026.1.0`")
    if name == LEGACY and not python and name not in names():
        python = _find_python(LEGACY_PYTHON)
    if name not in names():
        print(f"Creating {name}. Large packages take a few minutes.", file=sys.stderr)
    return make(name, Recipe(tuple(packages), python or sys.executable, layered=python is None))


def _tensorflow_with_cuda() -> str:
    try:
        return f"tensorflow[and-cuda]=={importlib.metadata.version('tensorflow')}"
    except importlib.metadata.PackageNotFoundError:
        raise BadInput(f"{TENSORFLOW_CUDA} needs TensorFlow: pip install tensorflow") from None


def emulator_folder() -> Path | None:
    """Where the software GPUs are, if they are those of this seqfuzz."""
    made = load(EMULATED)
    is_current = made and made.is_emulator and made.packages == emulator.contents()
    return made.folder if made and is_current else None


def _make_emulator() -> Environment:
    made = Environment(EMULATED, root() / EMULATED, emulator.contents(), layered=False)
    if emulator_folder():
        return made
    emulator.require_tools()
    with _locked(EMULATED):
        if emulator_folder():
            return made
        if made.folder.exists() and not made.is_emulator:
            raise BadInput(f"{made.folder} holds something else. Remove or rename it first.")
        print("Installing the emulated GPUs, about 1 GB.", file=sys.stderr)
        _install(made, lambda folder: emulator.build(folder, made.folder))
    return made


def _install(made: Environment, build: Callable[[Path], None]) -> None:
    """Build it in a hidden folder, which gets its name only once it is complete."""
    with _partial(made.name) as folder:
        build(folder)
        manifest = {"format": FORMAT, "packages": made.packages, "layered": made.layered}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        if made.folder.exists():
            made.folder.rename(root() / f".{made.name}.old.partial")
        folder.rename(made.folder)


def make(name: str, recipe: Recipe) -> Environment:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise BadInput(
            f"{name!r} cannot name an environment. Use letters, digits, '.', '_' and '-'."
        )
    with _locked(name):
        if existing := load(name):
            if existing.packages == recipe.packages and existing.python.exists():
                return existing
            raise BadInput(
                f"{name} exists with other packages, or without its Python. "
                f"Run `seqfuzz env remove {name}` first."
            )
        if (root() / name).exists():
            raise BadInput(f"{root() / name} exists, and is not an environment of seqfuzz's")
        made = Environment(name, root() / name, recipe.packages, recipe.layered)
        _install(made, lambda folder: _build(folder, recipe))
    return made


def remove(name: str) -> None:
    if name not in names():
        hint = suggestion(name, names()) if names() else "There are none."
        raise BadInput(f"there is no environment {name!r}. {hint}")
    with _locked(name), _partial(name) as folder:
        (root() / name).rename(folder)


def _locked(name: str) -> contextlib.AbstractContextManager[None]:
    def say() -> bool:
        print(f"Waiting for another change to {root()}, before {name}.", file=sys.stderr)
        return False

    root().mkdir(parents=True, exist_ok=True)
    return locked(root(), say)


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


def _build(folder: Path, recipe: Recipe) -> None:
    if shutil.which(recipe.python) is None:
        raise BadInput(f"the interpreter {recipe.python} does not exist or is not executable")
    layer = _site_packages(recipe.python) if recipe.layered else ""
    # Installing pip takes seconds, and the layer below usually has one.
    has_pip = any(Path(line, "pip").is_dir() for line in layer.splitlines())
    venv = [recipe.python, "-m", "venv", str(folder), *["--without-pip"] * has_pip]
    _run(venv, "making the environment")
    if layer:
        [packages_folder] = folder.glob("lib/*/site-packages")
        (packages_folder / _LAYER).write_text(layer)
    # Compiling the modules that are never imported would take a third of the time.
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "--disable-pip-version-check"]
    pip += [f"--only-binary={recipe.wheels_only}"] if recipe.wheels_only else []
    _run([*pip, "--no-compile", "--quiet", "--", "numpy", *recipe.packages], "pip")


@functools.cache
def _site_packages(python: str) -> str:
    code = "import site; print(*site.getsitepackages(), sep='\\n')"
    return _run([python, "-I", "-c", code], f"asking {python} for its packages")


def run_quietly(
    command: list[str], timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    from seqfuzz.oracles.process.worker import die_with_parent

    parent = os.getpid()
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        preexec_fn=lambda: die_with_parent(parent),
    )


def _run(command: list[str], what: str) -> str:
    done = run_quietly(command)
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        said = "".join(f"\n  {one_line(line)[:300]}" for line in lines)
        raise BadInput(f"{what} failed, and nothing was kept:{said}")
    return done.stdout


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
