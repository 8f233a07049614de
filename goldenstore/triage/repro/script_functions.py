"""Helper functions whose source is pasted into `repro.py`. They may use only what `script.py` imports there."""

import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent


def read_command_line(words: list[str], device: str, kernel_files: list[str]) -> tuple[str, list[Path]]:
    """Returns the device, and the folders that hold the original kernels. Any other argument exits with status 2."""
    folders = []
    for word in words:
        if re.fullmatch(r"(npu|cuda|cpu)(:\d+)?", word):
            device = word
        elif any(Path(word, file).is_file() for file in kernel_files):
            folders.append(Path(word))
        else:
            nor_a_folder = f", nor a folder that holds {' or '.join(kernel_files)}" if kernel_files else ""
            print(f"'{word}' is not a device such as npu:0{nor_a_folder}", file=sys.stderr)
            sys.exit(2)
    return device, folders


def load(file: str, originals: list[Path]) -> Any:
    """Imports a file from the first of the `originals` folders that has it, or else its copy in kernels/."""
    original = next((folder for folder in originals if (folder / file).is_file()), None)
    root = (original or HERE / "kernels").resolve()
    path, name = root / file, file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    sys.dont_write_bytecode = True  # Compiled files would hold the path of this folder.
    sys.path.append(str(root))
    source = "the original" if original else "the copy of"
    if "/" in file:  # A package's module is imported by name, and an installed package comes first, as in a replay.
        module = importlib.import_module(name)
        print(f"using {source if module.__file__ == str(path) else 'the installed'} {file}")
        return module
    print(f"using {source} {file}")
    spec: Any = importlib.util.spec_from_file_location(f"{name}_" if name in sys.modules else name, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def dirty_free_memory(sizes: list[int], device: str) -> None:
    """Fills blocks with NaN and frees them. The allocator reuses them, so an output that is never written shows."""
    blocks = [torch.full((size,), 255, dtype=torch.uint8).to(device) for size in sizes]
    del blocks


def gradients(outputs: list[torch.Tensor], inputs: list[torch.Tensor], upstream: list[torch.Tensor]) -> Any:
    found = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
    return [torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, found, strict=True)]
