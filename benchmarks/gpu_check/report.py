"""The one file to send back: a zip of report.json, the logs, and any new entries."""

import datetime
import io
import json
import platform
import time
import zipfile
from pathlib import Path

import attrs

import seqfuzz
from benchmarks.gpu_check.part import Part, Result
from seqfuzz.fuzz.store.atomic import write_output

FORMAT = 1
PARTS = ("devices", "tf32", "budgets", "fuzz", "tests")


@attrs.define
class Report:
    path: Path
    folder: Path  # Whatever is in it goes into the file too.
    emulated: bool
    started: float = attrs.field(factory=time.monotonic)
    parts: dict[str, Part] = attrs.field(
        factory=lambda: dict.fromkeys(PARTS, Part(Result.NOT_RUN, "it was not reached"))
    )

    @property
    def is_good(self) -> bool:
        return all(p.result in (Result.PASSED, Result.INCOMPLETE) for p in self.parts.values())

    def add(self, name: str, part: Part) -> None:
        """Show the part and save it at once, since a GPU can take the machine down."""
        self.parts[name] = part
        print("\n  ".join([self.headline(name), *part.lines]), flush=True)
        self.write()

    def headline(self, name: str) -> str:
        part = self.parts[name]
        return f"{name}{' (emulated)' * self.emulated}: {part.result}. {part.summary}"

    def write(self) -> None:
        fields = {
            "format": FORMAT,
            "seqfuzz": seqfuzz.__version__,
            "python": platform.python_version(),
            "system": platform.platform(),
            "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self.started),
            "emulated": self.emulated,
            "parts": {
                name: {"result": part.result, "summary": part.summary, "details": part.data}
                for name, part in self.parts.items()
            },
        }
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("report.json", json.dumps(fields, indent=2) + "\n")
            for path in sorted(filter(Path.is_file, self.folder.rglob("*"))):
                archive.write(path, path.relative_to(self.folder))
        write_output(self.path, content.getvalue())
