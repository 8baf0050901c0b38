"""Plants the fault that $PLANT names in a real runtime, as soon as that is imported."""

import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from planted_faults import load_faults

FAULT = load_faults()[os.environ["PLANT"]]


class AfterImport(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != FAULT.module:
            return None
        position = sys.meta_path.index(self)
        del sys.meta_path[position]
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(position, self)
        assert spec is not None and spec.loader is not None
        execute = spec.loader.exec_module

        def execute_and_plant(module: ModuleType) -> None:
            execute(module)
            FAULT.plant(module)

        spec.loader.exec_module = execute_and_plant  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, AfterImport())
