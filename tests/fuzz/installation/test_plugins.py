"""A runtime of the user's own, and routes that a name alone makes."""

import json

import pytest

from seqfuzz.oracles.backends.plugin import BadPlugin, plugin_route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.features import F
from tests import models
from tests.support import campaign, folders, run_script, seqfuzz

SESSION = "class Session: ...\n"
HEAD = 'NAME = "mine"\nFORMAT = "onnx"\n'
PLAIN_GRUS = ("--with=gru,float32", "--without=empty,activations,looped,batch_first,inferred_size")


def test_a_plugin_is_read_without_being_run():
    declared = 'UNSUPPORTED = {"half, lstm + clip": "no"}\n'
    route = plugin_route(f"import absent.inner, os\n{HEAD}{declared}{SESSION}1 / 0")
    assert (route.name, route.runtime.stage.modules) == ("onnx/mine", ("absent.inner",))
    limits = [
        route.limit_on(frozenset(f), Device.CPU) for f in ([F.HALF], [F.LSTM, F.CLIP], [F.CLIP])
    ]
    assert limits == ["no", "no", None]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def (", "not valid Python"),
        (f'NAME = "../up"\nFORMAT = "onnx"\n{SESSION}', "needs a NAME"),
        (f'NAME = "mine"\nFORMAT = "onx"\n{SESSION}', "Did you mean onnx?"),
        (HEAD, "class Session"),
        (f'{HEAD}DEVICES = ["GPU"]\n{SESSION}', "find_gpu"),
        (f"{HEAD}DEVICES = 'CPU'\n{SESSION}", "DEVICES must be a list of strings"),
        (f"{HEAD}DEVICES = [1 / 0]\n{SESSION}", "line 3: ZeroDivisionError"),
        (f"import absent\n{HEAD}DEVICES = absent.devices()\n{SESSION}", "depend on absent"),
        (f'{HEAD}UNSUPPORTED = {{"peephole": ""}}\n{SESSION}', "Did you mean peepholes?"),
        (f"{HEAD}from . import other\n{SESSION}", "relative import"),
    ],
)
def test_a_bad_plugin_is_told_what_to_change(source, words):
    with pytest.raises(BadPlugin) as raised:
        plugin_route(source)
    assert words in str(raised.value)


def test_a_plugins_bug_is_shrunk_stored_and_reproduced_without_seqfuzz(tmp_path):
    dropping = "[node.attribute.remove(a) for a in [*node.attribute] if a.name == 'clip']"
    plugin = models.faulty_plugin(tmp_path, dropping)
    flags = (
        f"--plugin={plugin}",
        *PLAIN_GRUS,
        "--with=clip",
        "--cases=4",
        "--seed=1",
        "--workers=1",
    )
    code, summary = campaign(tmp_path, *flags)
    [finding] = summary["findings"]
    assert (code, list(summary["routes"]), finding["stage"]) == (1, ["onnx/faulty"], "faulty")
    assert "clip" in finding["features"]
    assert "--plugin" in seqfuzz("repro", finding["path"]).stderr
    script = seqfuzz("repro", finding["path"], "--plugin", plugin).stdout
    plugin.unlink()
    assert run_script(tmp_path, script).returncode == 1
    assert run_script(tmp_path, script.replace("'clip'", "''")).returncode == 0


def test_a_mistake_in_the_plugin_is_no_finding(tmp_path):
    plugin = models.faulty_plugin(tmp_path, ("pass", "feeds['absent']"))
    code, summary = campaign(tmp_path, f"--plugin={plugin}", *PLAIN_GRUS, "--cases=1")
    assert (code, summary["findings"]) == (3, [])
    assert "KeyError" in summary["harness_faults"][0]


def test_a_plugin_is_ordinary_python(tmp_path):
    (plugin := tmp_path / "mine.py").write_text(r"""
'''Quotes, a \\ and {braces}.'''
from __future__ import annotations
import dataclasses
from math import *
import onnxruntime as np

NAME, FORMAT = "mine", "onnx"
why = f"{NAME} has none"
UNSUPPORTED = dict.fromkeys(["clip"], why)
UNSUPPORTED["bias"] = why
model = session = seen = saved = x_0 = Carried = "\n"

@dataclasses.dataclass
class Session:
    path: str
    device: str

    def infer(self, feeds):
        assert model == session == saved == x_0 == chr(10)
        loaded = np.InferenceSession(self.path)
        return {o.name: v for o, v in zip(loaded.get_outputs(), loaded.run(None, feeds))}

ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
if __name__ == "__main__":
    NAME = 1 / 0
""")
    assert plugin_route(plugin.read_text()).limit_on({F.BIAS}, Device.CPU) == "mine has none"
    flags = (*PLAIN_GRUS, "--with=stateful", "--without=misuse", "--cases=3", "--seed=1")
    code, summary = campaign(tmp_path, f"--plugin={plugin}", *flags)
    assert (code, summary["routes"]["onnx/mine"]["agree"] > 0) == (0, True)


@pytest.mark.slow
def test_a_torch_plugin_gets_the_module(tmp_path, target):
    target("torch")
    (tmp_path / "eager.py").write_text("""
import torch
NAME = "eager"
FORMAT = "torch"
class Session:
    def __init__(self, module, device):
        self.module = module
    def infer(self, feeds):
        with torch.no_grad():
            results = self.module(**{name: torch.tensor(v) for name, v in feeds.items()})
        return {name: values.numpy() for name, values in results.items()}
""")
    flags = ("--with=lstm,float32", "--without=empty,misuse", "--cases=5", "--seed=1")
    code, summary = campaign(tmp_path, f"--plugin={tmp_path / 'eager.py'}", *flags)
    assert (code, summary["routes"]["torch/eager"]["agree"] > 0) == (0, True)


@pytest.mark.slow
def test_a_built_in_route_conforms():
    done = seqfuzz("routes", "--verify=onnx/onnxruntime", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["failures"], result["verdicts"]["agree"] > 10) == (0, [], True)


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("onnx/onnxruntime@Absent", "no AbsentExecutionProvider, only"),
        ("openvino@NPU.7", "no device NPU.7, only"),
        ("openvino@C'PU", "With @, write"),
        ("torch@mps", "With @, write"),
    ],
)
def test_a_place_that_is_not_there_is_refused_and_never_replaced(tmp_path, route, words):
    done = seqfuzz("run", f"--routes={route}", "--cases=1", *folders(tmp_path))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
