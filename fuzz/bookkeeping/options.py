"""What a campaign and a check are both asked for."""

from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.features import Features


@attrs.frozen(kw_only=True)
class CampaignOptions:
    """What `run` and `check` both take."""

    seed: int
    corpus: Path
    out: Path
    duration: float | None = None
    cases: int | None = None
    device: Device = Device.CPU
    emulated: bool = False
    workers: int = 1
    required: Features = frozenset()
    unwanted: Features = frozenset()
    settings: WorkerSettings = attrs.field(factory=WorkerSettings)


def refuse_nesting(out: Path, corpus: Path) -> None:
    if out.resolve().is_relative_to(corpus.resolve()):
        problem = f"the run folder {out} is inside the corpus {corpus}"
        raise BadInput(
            f"{problem}, where its files would be read as entries. Choose another --out."
        )
