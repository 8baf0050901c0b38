import pytest

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process import crew, memory
from seqfuzz.oracles.process.crew import Crew
from seqfuzz.oracles.process.footprint import footprint
from seqfuzz.oracles.process.memory import MIB, Memory
from seqfuzz.oracles.stages.target import Target

FIRST, SECOND, THIRD = (
    Target(ROUTES[n]) for n in ("openvino", "onnx/onnxruntime", "onnx/openvino")
)


def test_the_worker_that_was_idle_longest_makes_room(settings, monkeypatch):
    with Crew(settings) as lane:
        workers = [lane.worker(target) for target in (SECOND, FIRST)]
        assert all(worker.run(["pass"], {}).failed is None for worker in workers)
        lane.worker(SECOND)
        held = sum(worker.resident + worker.zygote.resident for worker in workers) // MIB
        room = held + footprint([THIRD.route]) - 20
        monkeypatch.setattr("seqfuzz.oracles.process.footprint.LANE_MEMORY", room)
        lane.worker(THIRD)
        assert [worker.zygote.is_lost for worker in workers] == [False, True]


def test_imports_are_kept_for_as_long_as_memory_is_to_spare(settings, monkeypatch):
    def with_available(mib):
        monkeypatch.setattr(crew, "memory", lambda: Memory(24_000, mib))

    with Crew(settings) as lane:
        lane.keeps_imports = True
        with_available(20_000)
        (zygote := lane.worker(FIRST).zygote).versions()
        lane.keep_only([SECOND])
        assert lane.worker(FIRST).zygote is zygote
        lane.keep_only([SECOND])
        with_available(7_000)
        lane.keep_only([SECOND])
        assert zygote.is_lost
        (zygote := lane.worker(FIRST).zygote).versions()
        with_available(100)
        last = lane.worker(SECOND).zygote
        assert zygote.is_lost and not lane.has_worker(FIRST)
        last.versions()
        with_available(20_000)
    assert last.is_lost


@pytest.mark.parametrize(
    ("own", "folder", "files"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "inactive_file")),
        ("0::/named/by/the/host", "", ("memory.max", "memory.current", "active_file")),
        (
            "4:memory:/job\n1:cpu:/",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, own, folder, files):
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    (group := tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (group / files[0]).write_text(f"{100 * MIB}\n")
    (group / files[1]).write_text(f"{90 * MIB}\n")
    (group / "memory.stat").write_text(f"anon {60 * MIB}\n{files[2]} {30 * MIB}\n")
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.memory() == Memory(100, 40)
