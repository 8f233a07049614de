"""The script that runs a user's program inside `capture_modules` or `replay_modules`, as Python itself would have.

Arguments: a file with the pickled `programs.Job`, and then the program's words. The outcome replaces that file.
"""

import contextlib
import importlib
import pickle
import sys
from pathlib import Path
from typing import Any


def main() -> None:
    file, words = Path(sys.argv[1]), sys.argv[2:]
    # golden may be here without being installed, and the program's own search path must not change.
    sys.path[0] = str(Path(sys.argv[0]).parents[2])
    importlib.import_module("goldenstore")
    from goldenstore.errors import GoldenError
    from goldenstore.recorders.capture.entry import AfterTorchImport, run_program

    job = file.read_bytes()
    file.unlink()
    outcome: list[Any] = []

    def begin() -> None:
        block, path, options = pickle.loads(job)
        blocks = importlib.import_module("goldenstore.modules.blocks")
        outcome.append(held.enter_context(getattr(blocks, block)(path, **options)))

    try:
        with contextlib.ExitStack() as held:
            sys.meta_path.insert(0, AfterTorchImport(begin))
            run_program(words)
    except GoldenError as error:
        outcome[:] = [str(error)]
    finally:
        file.write_bytes(pickle.dumps(outcome[0] if outcome else "the program never imported torch"))


if __name__ == "__main__":
    main()
