"""Judged cases per CPU-second on each route: `make bench [DURATION=30s] [ROUTES=...]`.

Each route gets a campaign of its own, with one worker and a scratch copy of the corpus. The time
includes starting the runtime and attributing known failures.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from seqfuzz.fuzz.errors import BadInput, ExitCode
from seqfuzz.fuzz.inputs import parse_duration
from seqfuzz.fuzz.selection import parse_routes


def measure(route: str, duration: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = shutil.copytree("corpus", Path(scratch, "corpus"))
        options = [f"--routes={route}", f"--duration={duration}", "--workers=1", "--seed=0"]
        folders = [f"--corpus={corpus}", f"--out={scratch}/run"]
        command = [sys.executable, "-m", "seqfuzz", "run", "--json", *options, *folders]
        campaign = subprocess.run(command, capture_output=True, text=True, check=False)
    if campaign.returncode > ExitCode.FOUND:
        return f"not measured: `seqfuzz run --routes {route}` exits {campaign.returncode}"
    summary = json.loads(campaign.stdout)
    cases, seconds = summary["cases"], summary["cpu_seconds"]
    return f"{cases / seconds:6.1f} cases per CPU-second ({cases} in {seconds} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", default="30s")
    parser.add_argument("--routes", default="*")
    arguments = parser.parse_args()
    try:
        parse_duration(arguments.duration)
        routes = parse_routes(arguments.routes)
    except BadInput as error:
        parser.error(str(error))
    for route in routes:
        print(f"{route.name:36}{measure(route.name, arguments.duration)}", flush=True)


if __name__ == "__main__":
    main()
