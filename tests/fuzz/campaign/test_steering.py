import json
import shutil

import pytest

from seqfuzz.fuzz.campaign.steering.pair_counts import PairCounts, pack
from seqfuzz.fuzz.campaign.steering.recipes import LAG, StartingCorpus, Steer, Steering
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.pairs import possible_pairs
from seqfuzz.strategies.rules.table import closure
from tests.support import ROOT, campaign, folders, in_process, seqfuzz


def scope_of(name):
    return ROUTES[name].scope(Device.CPU, frozenset(), frozenset())


def test_possible_pairs_follow_the_routes_limits_and_what_those_rule_out_in_turn():
    pairs = set(map(frozenset, possible_pairs(scope_of("torch"))))
    assert {F.GRU, F.RAGGED} in pairs and {F.WINDOW, F.FLOAT16} in pairs
    assert {F.LSTM, F.PEEPHOLES} not in pairs  # A limit.
    assert {F.FLOAT32, F.FLOAT16} not in pairs  # A conflict.
    assert {F.RELU, F.PROJECTION} not in pairs  # A limit on what both imply.
    assert {F.LSTM, F.PROJECTION} not in pairs  # One implies the other.


@pytest.mark.parametrize(
    ("route", "documented"),
    [
        ("onnx/quantize-dynamic/onnxruntime", {F.FULL_RANGE}),
        ("onnx/reference", {F.SCAN, F.BACKWARD}),
        ("torch/quantize-dynamic", {F.GRU, F.UNBATCHED}),
        ("tf-keras", {F.PREDICT, F.FLOAT64}),
    ],
)
def test_a_documented_shortcoming_is_neither_drawn_nor_aimed_at(route, documented):
    scope = scope_of(route)
    assert not any(documented <= closure(pair) for pair in possible_pairs(scope))
    drawn = (features_of(CaseSource(scope).draw(str(key))) for key in range(100))
    assert not any(documented <= features for features in drawn)


def test_holes_are_the_pairs_that_no_case_had():
    counts = PairCounts(scope_of("caffe2"))
    counts.count(pack(closure([F.LSTM, F.BIAS, F.LONG])))
    counts.count(pack(closure([F.LSTM, F.WIDE])))
    holes = [{first, other} for first, others in counts.holes().items() for other in others]
    assert (counts.judged, len(holes)) == (4, len(counts.possible) - 4)
    assert {F.BIAS, F.WIDE} in holes and {F.BIAS, F.LONG} not in holes


@pytest.mark.slow
@pytest.mark.long
def test_steering_leaves_far_fewer_holes():
    def holes(*ways):
        scope = scope_of("flatbuffer/litert")
        steering, source = Steering(scope, frozenset(ways), StartingCorpus()), CaseSource(scope)
        counts = PairCounts(scope)
        for index in range(500):
            recipe = steering.recipe(index, str(index))
            features = pack(features_of(recipe.draw(source, str(index), StartingCorpus())))
            steering.settle(index, recipe.aim, features)
            counts.count(features)
        return len(counts.possible) - counts.judged

    assert holes(Steer.PAIRS) < holes() / 2


def test_recipes_do_not_depend_on_when_verdicts_arrive():
    scope = scope_of("caffe2")
    judged = [pack(closure(pair)) for pair in possible_pairs(scope)] * 20

    def recipes(delay, resumed_at=None):
        steering, made = Steering(scope, frozenset(Steer), StartingCorpus()), []
        for index in range(12 * LAG):
            if index == resumed_at:
                saved, steering = (
                    steering.save(),
                    Steering(scope, frozenset(Steer), StartingCorpus()),
                )
                steering.restore(saved)
            assert steering.is_ready(index)
            made.append(steering.recipe(index, str(index)))
            if (ended := index - delay) >= 0:
                steering.settle(ended, made[ended].aim, judged[ended])
        return made

    assert recipes(0) == recipes(LAG) == recipes(5, resumed_at=200) and len(set(recipes(0))) > 50


@pytest.mark.slow
@pytest.mark.long
def test_most_cases_keep_off_a_known_trigger_but_only_if_it_mostly_fails():
    scope, fatal, broad = scope_of("torch"), closure([F.GRU]), closure([F.BIAS])
    starting, drawn = StartingCorpus(triggers=(fatal, broad)), []
    steering, source = Steering(scope, frozenset({Steer.CORPUS}), starting), CaseSource(scope)
    for index in range(5 * LAG):
        drawn.append(
            features_of(steering.recipe(index, str(index)).draw(source, str(index), starting))
        )
        steering.settle(index, frozenset(), pack(drawn[-1]), failed=fatal <= drawn[-1])

    def change(trigger):
        early, late = (
            sum(trigger <= f for f in part) / len(part) for part in (drawn[:LAG], drawn[2 * LAG :])
        )
        return late / early

    assert 0 < change(fatal) < 0.35 and change(broad) > 0.7


def test_a_case_waits_for_the_one_that_it_depends_on():
    steering = Steering(scope_of("caffe2"), frozenset(Steer), StartingCorpus())
    steering.settle(1, frozenset(), b"")
    assert steering.is_ready(LAG) and not steering.is_ready(LAG + 1)
    steering.settle(0, frozenset(), b"")
    assert steering.is_ready(LAG + 2) and not steering.is_ready(LAG + 3)


@pytest.mark.slow
@pytest.mark.long
def test_a_run_folder_repeats_its_campaign_after_the_corpus_has_changed(tmp_path):
    shutil.copytree(ROOT / "corpus", tmp_path / "a/corpus")
    narrow = ["--routes=onnx/onnxruntime", "--without=empty,activations,half,inferred_size"]
    _, first = campaign(tmp_path / "a", *narrow, f"--cases={LAG + 30}", "--seed=4", "--workers=2")
    shutil.rmtree(tmp_path / "a/corpus")
    tasks = (tmp_path / "a/run/tasks.jsonl").read_text()
    assert '"aim"' in tasks
    with (tmp_path / "a/run/tasks.jsonl").open("a") as file:
        file.write('{"route":"onnx/onn')  # As a kill would leave it.
    done = seqfuzz("run", "--json", *folders(tmp_path / "b"), "--repeat", tmp_path / "a/run")
    second = json.loads(done.stdout)
    assert all(first[key] == second[key] for key in ("seed", "cases", "routes", "pairs", "without"))
    coverage = first["pairs"]["onnx/onnxruntime"]
    missing = sum(map(len, coverage["holes"].values()))
    assert 0 < coverage["judged"] == coverage["possible"] - missing
    assert f"of {coverage['possible']:,}" in done.stderr and "least tested" in done.stderr


def test_a_run_folder_with_retired_fields_and_no_checkpoint_or_triggers_can_be_repeated(tmp_path):
    drawing = {"seed": 1, "device": "CPU", "required": [], "unwanted": ["empty"], "parents": {}}
    (tmp_path / "drawing.json").write_text(json.dumps({"format": 1, **drawing}))
    job = {"route": "onnx/onnxruntime", "index": 3, "aim": ["gru", "bias"], "parent": "320f5f6e"}
    (tmp_path / "tasks.jsonl").write_text(f'{{"format":1}}\n{json.dumps(job)}\n')
    assert campaign(tmp_path / "again", "--repeat", tmp_path)[1]["cases"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steer=pears"], "--steer takes pairs, corpus"),
        (["--repeat=nowhere"], "has no drawing.json"),
        (["--repeat=nowhere", "--seed=1"], "Leave --seed out"),
    ],
)
def test_bad_steering_flags_name_their_cause(tmp_path, arguments, message):
    done = in_process("run", *folders(tmp_path), *arguments)
    assert done.returncode == 2 and message in done.stderr
