"""Has msprobe itself dump a model's modules and compare two dumps. It needs the package mindstudio-probe."""

import contextlib
import csv
import io
import json
import shutil

from msprobe.pytorch import PrecisionDebugger
from msprobe.pytorch.compare.pt_compare import pt_compare


class Msprobe:
    """Dumps whole tensors at module level. The right model's dump is taken first, and each later one is held to it."""

    def __init__(self, model, program, folder):
        self._model, self._program, self._folder, self._steps = model, program, folder, 0
        tensors = {"scope": [], "list": [], "data_mode": ["all"]}
        config = {"task": "tensor", "level": "L0", "dump_path": str(folder), "rank": [], "step": [], "tensor": tensors}
        (folder / "config.json").write_text(json.dumps(config))
        with contextlib.redirect_stdout(io.StringIO()):
            self._debugger = PrecisionDebugger(config_path=str(folder / "config.json"))
            self._right = self._dump()

    def _dump(self):
        self._debugger.start(self._model)
        self._program()
        self._debugger.stop()
        self._debugger.step()
        self._steps += 1
        return next((self._folder / f"step{self._steps - 1}").glob("*/dump.json"))

    def blamed(self):
        """Runs the program again. Returns the module of each row that is marked as an error or a warning, in order."""
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            dump = self._dump()
            pt_compare({"npu_path": str(dump), "bench_path": str(self._right)}, str(dump.parent / "compared"))
        with next((dump.parent / "compared").glob("*.csv")).open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        shutil.rmtree(dump.parent)
        assert rows
        return [self._module_of(row["NPU Name"]) for row in rows if row["Result"] in ("error", "warning")]

    def _module_of(self, name):
        """A row's name is `Module`, the module's path, its class, and then the pass and the tensor."""
        paths = (path for path, _ in self._model.named_modules() if name.startswith(f"Module.{path}."))
        return max(paths, key=len, default="")
