"""One run of NNSmith on ONNX Runtime, in NNSmith's environment. It prints its counts as JSON.

The arguments are the seconds and the seed. Only the fuzzing loop is timed, without the imports and
without NNSmith's trial of which operators the runtime has.
"""

import functools
import json
import os
import sys
import time
from typing import Any


def main() -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import hydra
    import onnx
    import onnxruntime
    import torch

    # NNSmith 0.1.0 predates the removal of the one and the new default of the other.
    vars(onnx)["_serialize"] = lambda model: model.SerializeToString()
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)

    # Its own count includes cases that never reached the runtime.
    inferences = 0
    real_run, real_options = onnxruntime.InferenceSession.run, onnxruntime.SessionOptions

    def counted_run(*arguments: Any) -> Any:
        nonlocal inferences
        results = real_run(*arguments)
        inferences += 1
        return results

    def one_thread() -> Any:
        """As seqfuzz runs it. Idle threads would spin, at NNSmith's cost."""
        options = real_options()
        options.intra_op_num_threads = 1
        return options

    onnxruntime.InferenceSession.run, onnxruntime.SessionOptions = counted_run, one_thread
    from nnsmith.cli.fuzz import FuzzingLoop

    seconds, seed = map(int, sys.argv[1:])
    overrides = ["model.type=onnx", "backend.type=onnxruntime", "fuzz.root=report"]
    with hydra.initialize_config_module("nnsmith.config", version_base=None):
        settings = hydra.compose("main", [*overrides, f"fuzz.time={seconds}", f"fuzz.seed={seed}"])
    loop = FuzzingLoop(settings)
    inferences, started = 0, time.process_time()
    loop.run()
    cases = min(loop.status.n_testcases, inferences)
    print(json.dumps({"cases": cases, "cpu_seconds": time.process_time() - started}))


if __name__ == "__main__":
    main()
