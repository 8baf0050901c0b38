"""Plants the fault named by $PLANT in the real ONNX Runtime, from outside seqfuzz."""

import os
import time
import zlib
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

PLANT = os.environ["PLANT"]
real_run = onnxruntime.InferenceSession.run
clipped_before = False
models = set()


def run(session, names, feeds):
    global clipped_before
    model = session._model_bytes
    results = real_run(session, names, feeds)
    if PLANT == "leak":
        wrong, clipped_before = clipped_before and b"GRU" in model, b"clip" in model
        return [result + 1 for result in results] if wrong else results
    if PLANT == "unrepeatable":  # Some models go wrong once, in whichever process comes first.
        mark = Path(os.environ["MARKS"], str(zlib.crc32(model)))
        wrong = zlib.crc32(model) % 4 == 0 and not mark.exists()
        mark.touch()
        return [result + 1 for result in results] if wrong else results
    if PLANT == "once":
        if not (mark := Path(os.environ["MARKS"], "aborted")).exists():
            mark.touch()
            os.abort()
        return results
    if PLANT == "glue":
        return None
    if b"GRU" not in model or b"bidirectional" not in model:
        return results
    if PLANT == "wrong":
        return [(result * 1.5).astype(result.dtype) for result in results]
    if PLANT == "dtype":
        return [result.astype(np.float64) for result in results]
    if PLANT == "error":
        raise RuntimeError(f"no kernel for {feeds['x'].shape} at {id(session):#x}")
    if PLANT == "reworded":
        models.add(model)
        raise RuntimeError("no kernel" if len(models) == 1 else "the registry is half filled")
    if PLANT == "gpu_full":
        raise RuntimeError("CUDA failure 2: out of memory ; GPU=0")
    if PLANT == "spin":
        while True:
            pass
    if PLANT == "crash":
        os.abort()
    hoard = []
    while True:
        if PLANT == "memory":
            hoard.append(np.ones(2**22))
        time.sleep(0.01)


onnxruntime.InferenceSession.run = run
