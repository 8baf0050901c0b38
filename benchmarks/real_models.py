"""`seqfuzz check` on models that others trained: `make bench-check [DURATION=2m]`.

It downloads the Silero voice activity detector and transformers with pip, and distilgpt2 from
Hugging Face, into ~/.cache/seqfuzz-models.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path.home() / ".cache/seqfuzz-models"
SILERO = CACHE / "silero/silero_vad/data/silero_vad.onnx"
DECODER = CACHE / "distilgpt2.onnx"

# Silero's ONNX file takes each chunk of 512 samples after the last 64 of the one before.
MODELS = {
    "Silero VAD": (SILERO, "--constant=sr=16000", "--axis=input.1=576"),
    "distilgpt2": (DECODER,),
}


def fetch() -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target"]
    if not SILERO.exists():
        subprocess.run([*pip, CACHE / "silero", "--no-deps", "silero-vad==6.3"], check=True)
    if not DECODER.exists():
        subprocess.run([*pip, CACHE / "site", "transformers==5.27.1"], check=True)
        settings = {"PYTHONPATH": str(CACHE / "site"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        export = [sys.executable, str(Path(__file__).with_name("export_decoder.py")), str(DECODER)]
        subprocess.run(export, check=True, env=os.environ | settings, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-check", description=__doc__)
    parser.add_argument("--duration", default="2m")
    duration = parser.parse_args().duration
    fetch()
    print("| Model | First result | Cases | Inconclusive | Findings | Budget used |")
    print("|---|---|---|---|---|---|")
    for name, arguments in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            check = [sys.executable, "-m", "seqfuzz", "check", *map(str, arguments), "--json"]
            check += [f"--duration={duration}", f"--corpus={folder}/corpus", f"--out={folder}/run"]
            done = subprocess.run(check, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr)
        summary = json.loads(done.stdout)
        print(
            f"| {name} | {summary['first_result_seconds']} s | {summary['cases']:,} "
            f"| {summary['routes']['onnx/openvino']['inconclusive']} | {len(summary['findings'])} "
            f"| {summary['budget_used']:.0%} |"
        )


if __name__ == "__main__":
    main()
