"""Provides a dumped tensor's values, either from its file or drawn at random to fit its statistics."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.dtypes import is_complex, is_floating
from goldenstore.recorders.sources.msprobe.entries import DumpedTensor, Malformed


def load_tensor(dumped: DumpedTensor, folder: Path) -> torch.Tensor:
    """Reads a tensor's file from `folder`.

    A dump may come from anyone, so the name must stay inside the folder, links are not followed, and only tensors are
    unpickled.
    """
    name = dumped.data_name or ""
    path = folder / name
    if path.name != name or not name.endswith(".pt") or "\0" in name or len(name.encode(errors="replace")) > 255:
        raise Malformed(f"{name[:200]!r} is not the name of a .pt file in {folder}")
    if path.is_symlink() or folder.is_symlink():
        raise Malformed(f"{path} is reached by a link, which is not followed; copy the files into the dump")
    if not path.is_file():
        raise Unsupported("a tensor's file is not in the dump, as happens to FRACTAL_NZ tensors")
    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive can fail in any way.
        raise Malformed(f"{path} is damaged, or holds more than a tensor ({type(error).__name__})") from error
    expected = (torch_dtype(dumped.dtype), dumped.shape, torch.strided, "cpu")
    if (
        not isinstance(tensor, torch.Tensor)
        or (tensor.dtype, tensor.shape, tensor.layout, tensor.device.type) != expected
    ):
        raise Malformed(f"{path} does not hold the {dumped.dtype}{list(dumped.shape)} that dump.json describes")
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def draw_tensor(dumped: DumpedTensor, generator: np.random.Generator) -> torch.Tensor:
    """Draws a tensor with the dumped minimum and maximum. A floating one also has roughly the dumped mean and norm."""
    count, low, high = math.prod(dumped.shape), _number(dumped.Min), _number(dumped.Max)
    if count and not is_floating(dumped.dtype) and not (isinstance(low, int) and isinstance(high, int) and low <= high):
        raise Unsupported("the dump has neither the data nor the range of an integer tensor")
    values: Any
    if not count:
        values = np.empty(0)
    elif is_floating(dumped.dtype):
        values = _floats(count, low, high, _number(dumped.Mean), _number(dumped.Norm), generator)
        if is_complex(dumped.dtype):  # The statistics are those of the magnitudes.
            values = values * np.exp(2j * np.pi * generator.random(count))
    else:
        try:
            values = generator.integers(int(low), int(high), count, np.dtype(dumped.dtype), endpoint=True)
        except ValueError as error:
            raise Malformed(f"{dumped.dtype} cannot range from {low} to {high}") from error
        _plant(values, [low, high], generator)
    return torch.from_numpy(values).to(torch_dtype(dumped.dtype)).view(dumped.shape)


def _floats(count: int, low: float, high: float, mean: float, norm: float, generator: np.random.Generator) -> Any:
    variance = norm * norm / count - mean * mean
    if math.isfinite(variance):
        values = generator.normal(mean, math.sqrt(max(variance, 0)), count)
    elif math.isfinite(high - low):
        values = low + (high - low) * generator.random(count)
    else:
        values = generator.normal(0, 1, count)
    if low <= high:
        values = values.clip(low, high)
        _plant(values, [low, high], generator)
    return values


def _plant(values: Any, extremes: list[float], generator: np.random.Generator) -> None:
    """Writes the minimum and the maximum at random positions of `values`."""
    places = generator.choice(len(values), min(len(values), 2), replace=False)
    values[places] = extremes[: len(places)]


def _number(statistic: Any) -> float:
    """Returns a statistic as it was dumped, or NaN if it is missing or is not a usable number."""
    usable = isinstance(statistic, float) or (isinstance(statistic, int) and abs(statistic) < 1 << 64)
    return statistic if usable else math.nan
