"""Data movement, elementwise and sampling references, against NumPy, plain loops and values worked by hand."""

import ctypes
import ctypes.util
import math
import platform

import numpy as np
import pytest
import torch

from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.operations.sampling import glibc_draws
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.row import Declared, Row
from goldenstore.recorders.sources.atb.generating import generate_rows
from tests.recorders.references.atb.drawn_calls import as_array

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def int8(x):
    return np.clip(np.rint(x), -128, 127)


def dynamic(x):
    scale = np.abs(x).max(-1) / 127
    return [int8(x / scale[..., None]), scale]


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def activation(p, x, dy=None):
    if dy is not None:
        leaf = torch.tensor(x, requires_grad=True)
        gate, value = leaf.chunk(2, -1)
        return torch.autograd.grad(torch.nn.functional.silu(gate) * value, leaf, torch.tensor(dy))[0].numpy()
    half = x.shape[-1] // 2
    inner = erf(x / math.sqrt(2)) if p["geluMode"] else np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return {
        1: lambda: np.maximum(x, 0),
        2: lambda: x / 2 * (1 + inner),
        3: lambda: x * sigmoid(1.702 * x),
        4: lambda: x * sigmoid(p["scale"] * x),
        5: lambda: np.log(x),
        6: lambda: x[..., :half] * sigmoid(x[..., :half]) * x[..., half:],
        8: lambda: sigmoid(x),
        9: lambda: x * sigmoid(1.702 * x),
    }[p["activationType"]]()


def elewise(p, x, y=None, scale=None, offset=0):
    names = {
        3: "cos", 4: "sin", 5: "negative", 7: "logical_not", 8: "add", 9: "multiply", 10: "divide", 11: "logical_and",
        12: "logical_or", 13: "less", 14: "greater", 15: "subtract", 16: "equal", 20: "tanh",
    }  # fmt: skip
    if p["elewiseType"] in names:
        return getattr(np, names[p["elewiseType"]])(*([x] if y is None else [x, y]))
    return {
        1: lambda: x,
        2: lambda: x * p["mulsParam.varAttr"],
        6: lambda: int8(x * p["quantParam.inputScale"] + p["quantParam.inputOffset"]),
        17: lambda: int8(x / scale + offset),
        18: lambda: (x - offset) * scale,
        19: lambda: dynamic(x),
    }[p["elewiseType"]]()


def gather(p, x, indices, done=0):
    if done == p["batchDims"]:
        return np.take(x, indices, p["axis"] - done)
    return np.stack([gather(p, *pair, done + 1) for pair in zip(x, indices, strict=True)])


def index_add(p, var, indices, updates, alpha=(1,), valid=(None,)):
    for position, index in enumerate(indices[: valid[0]]):
        np.moveaxis(var, p["axis"], 0)[index] += alpha[0] * np.take(updates, position, p["axis"])
    return var


def scatter(p, x, indices, updates):
    for place in np.ndindex(indices.shape):
        target = (*place[:-1], indices[place])
        x[target] = updates[place] + p["reduction"] * x[target]
    return x


def set_value(p, dst, src):
    for place in np.ndindex(src.shape):
        dst[tuple(np.add(place, p["starts"]))] = src[place]
    return dst


def sliced(p, x):
    for axis, (offset, size) in enumerate(zip(p["offsets"], p["size"], strict=True)):
        x = np.take(x, np.arange(x.shape[axis])[offset:][: None if size < 0 else size], axis)
    return x


def transdata(p, x):
    y = np.zeros(p.outputs["y"].shape)
    plain, tiled = (x.reshape(-1, *x.shape[-2:]), y) if p["transdataType"] == 2 else (y, x)
    batch, row, column = np.indices(plain.shape)
    place = (batch, column // tiled.shape[-1], row, column % tiled.shape[-1])
    if p["transdataType"] == 1:
        return tiled[place]
    tiled[place] = plain
    return tiled


def group_topk(p, scores, numbers):
    for row in scores:
        groups = row.reshape(p["groupNum"], -1)
        merits = [np.float32(sum(sorted(group)[-(p["n"] if p["groupMultiFlag"] else 1) :])) for group in groups]
        groups[sorted(range(len(groups)), key=lambda number: -merits[number])[p["k"] :]] = 0
    return scores


def unpad(p, ids, padding, tokens, lengths):
    lengths = lengths.ravel()
    before = [sum(ids.shape[1] - lengths[:row]) for row in range(len(ids))]
    tail = [0] * (ids.size - tokens.item())
    return [np.array([*ids[ids != 0], *tail]), np.array(before), np.array([*np.repeat(before, lengths), *tail])]


def squares(p, flat):
    sizes = [length for length in p["qSeqLen"] for _ in range(length * p["headNum"])]
    return np.split(flat, np.cumsum(sizes)[:-1])


def nonzero(p, x):
    found = np.array(x.nonzero())
    return [np.pad(found, [(0, 0), (0, x.size - found.shape[1])]), np.array([np.count_nonzero(x)])]


def multinomial(p, probs):
    # In float16, as the device sums: the inputs must be drawn so that this makes no difference.
    draws = np.float16(glibc_draws(p["randSeed"], p["numSamples"]))
    return np.array([np.searchsorted(row.cumsum(dtype=np.float16), draws, side="right") for row in probs])


def sampling(p, probs, top_p, top_k=None, noise=None, draws=None):
    kind, tokens, logs = p["topkToppSamplingType"], [], []
    for row, values in enumerate(probs):
        order = sorted(range(len(values)), key=lambda token: -values[token])
        kept = values[order[: p["topk"] if kind == 0 else top_k[row, 0] + 1]]
        sums = kept.cumsum()
        last = max(sum(sums <= top_p[row, 0]) - 1, 0)
        if noise is not None:
            position = (kept / noise[row, : len(kept)])[: last + 1].argmax()
        else:
            seeded = glibc_draws(p["randSeeds"][row] if kind == 1 else p.values.get("randSeed", 0), row + 1)
            draw = draws[row, 0] if kind == 3 else seeded[row if kind == 0 else 0]
            position = sum(sums < draw * sums[last])
        tokens.append(order[position])
        logs.append([*np.log(kept[: last + 1] / sums[last]), *[-9999] * 99][: p.values.get("logProbsSize", 0)])
    return [np.array(tokens), probs[range(len(probs)), tokens], *[np.array(logs)] * (kind >= 3)]


INDEPENDENT = {
    "Activation": activation,
    "AsStrided": lambda p, x: np.lib.stride_tricks.as_strided(
        x.ravel()[p["offset"][0] :], p["size"], np.multiply(p["stride"], 8)
    ),
    "Concat": lambda p, x, y: np.concatenate([x, y], p["concatDim"]),
    "Cumsum": lambda p, x: x.cumsum(p["axes"][0]),
    "Elewise": elewise,
    "FastSoftMax": lambda p, x: np.concatenate([softmax(row, 0) for row in squares(p, x)]),
    "FastSoftMaxGrad": lambda p, y, dy: np.concatenate(
        [
            (np.diag(row) - np.outer(row, row)) @ upstream
            for row, upstream in zip(squares(p, y), squares(p, dy), strict=True)
        ]
    ),
    "Fill": lambda p, x=None, mask=None: (
        np.full(p["outDim"], p["value"][0]) if x is None else np.where(mask, x.dtype.type(p["value"][0]), x)
    ),
    "Gather": gather,
    "GenAttentionMask": lambda p, x: np.concatenate(
        [x[row, 0, :length, :length].ravel() for row, length in enumerate(p["seqLen"]) for _ in range(p["headNum"])]
    ),
    "GroupTopk": group_topk,
    "IndexAdd": index_add,
    "Multinomial": multinomial,
    "Nonzero": nonzero,
    "Onehot": lambda p, x, one, zero: np.eye(p["depth"])[x],
    "Pad": lambda p, hidden, offsets, lengths, ids: np.array(
        [part[-1] for part in np.split(hidden, (ids != 0).sum(1).cumsum()[:-1])]
    ),
    "PadWithHiddenState": lambda p, x: np.array(
        [
            [*part, *np.zeros((p["maxSeqLen"] - len(part), x.shape[1]))]
            for part in np.split(x, np.cumsum(p["qSeqLen"])[:-1])
        ]
    ),
    "Reduce": lambda p, x: [np.max, np.min, np.sum][p["reduceType"] - 1](x, tuple(p["axis"])),
    "Repeat": lambda p, x: np.tile(x, p["multiples"]),
    "ScatterElementsV2": scatter,
    "SetValue": set_value,
    "Slice": sliced,
    "Softmax": lambda p, x: softmax(x, tuple(p["axes"])),
    "Split": lambda p, x: np.split(
        x, np.cumsum(p["splitSizes"])[:-1] if p["splitSizes"] else p["splitNum"], p["splitDim"]
    ),
    "SwigluQuant": lambda p, x: dynamic(activation({"activationType": 6, "geluMode": 0}, x)),
    "TopkToppSampling": sampling,
    "Transdata": transdata,
    "Transpose": lambda p, x: x.transpose(p["perm"]),
    "Unpad": unpad,
    "UnpadWithHiddenState": lambda p, x: x[np.arange(x.shape[1]) < np.array(p["qSeqLen"])[:, None]],
    "Where": lambda p, condition, x, y: np.where(condition, x, y),
}


def small_calls(op, count):
    drawing = Drawing(op)
    drawing.elements = 512
    return [(row.name, check_row(row).call) for row in generate_rows(f"{op}Operation", None, count, drawing)]


def named_arrays(call, tensors):
    return {name: as_array(tensor).copy() for name, tensor in zip(call.inputs, tensors, strict=True) if tensor.numel()}


def assert_close(actual, expected, rounded=False):
    step = 2 * torch.finfo(actual.dtype).eps if actual.is_floating_point() else 0
    if actual.dtype in (torch.int8, torch.uint8) and not rounded:
        expected = np.asarray(expected).astype(np.int64).astype(actual.numpy().dtype)
    loose = 1 if rounded and actual.dtype == torch.int8 else max(step, 2e-5) * bool(step)
    np.testing.assert_allclose(
        as_array(actual), np.reshape(expected, actual.shape), rtol=max(step, 2e-5) * bool(step), atol=loose
    )


@pytest.mark.parametrize("op", INDEPENDENT)
def test_reference_agrees_with_numpy(op):
    operation = all_operations()[f"{op}Operation"]
    for name, call in small_calls(op, {"Elewise": 120, "Activation": 50, "TopkToppSampling": 30}.get(op, 12)):
        inputs = operation.make_inputs(call, name)
        expected = INDEPENDENT[op](call, **named_arrays(call, inputs))
        results = operation.compute(call, inputs)
        for actual, wanted in zip(results, expected if isinstance(expected, list) else [expected], strict=True):
            if "logs" in call.outputs and actual.dtype == torch.float32:
                np.testing.assert_allclose(actual, wanted, atol=2**-7)
            else:
                assert_close(
                    actual, wanted, rounded=op == "SwigluQuant" or call.values.get("elewiseType") in (6, 17, 19)
                )


def test_sort_returns_the_largest_values_and_where_they_are():
    call = check_row(Row("SortOperation", {"num": [2]}, (Declared("float16", (1, 4)),))).call
    values, indices = all_operations()["SortOperation"].compute(call, [torch.tensor([[1, 7, -9, 3.0]]).half()])
    assert (values.tolist(), indices.tolist(), indices.dtype) == ([[7, 3]], [[1, 3]], torch.int32)


def test_onehot_puts_its_axis_where_asked():
    unit = Declared("int32", (1,))
    call = check_row(Row("OnehotOperation", {"axis": 0, "depth": 3}, (Declared("int32", (2,)), unit, unit))).call
    inputs = [torch.tensor(values, dtype=torch.int32) for values in ([2, 0], [1], [0])]
    assert all_operations()["OnehotOperation"].compute(call, inputs)[0].tolist() == [[0, 1], [0, 0], [1, 0]]


def test_draws_are_those_of_glibc():
    assert round(glibc_draws(1, 1)[0] * (2**31 - 1)) == 1804289383
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(ctypes.util.find_library("c"))
        for seed in (0, 7, 2**31 - 1, 2**31 + 5, 2**32 - 2):
            libc.srand(ctypes.c_uint(seed))
            assert glibc_draws(seed, 50) == [libc.rand() / (2**31 - 1) for _ in range(50)]


def linear_parallel(p, ranks):
    count, kind = len(ranks), p["kind"]

    def product(x, weight, bias=0, scale=None, **_):
        if weight.ndim == 4:
            weight = np.concatenate(list(weight[0]), axis=1)
        weight = weight.reshape(weight.shape[-2:])
        weight = weight.T if p["transWeight"] else weight
        if scale is None:
            return x @ weight
        if p.inputs["x"].dtype == "int8":
            return (x @ weight + bias) * (
                scale.astype(np.uint32).view(np.float32) if scale.dtype == np.int64 else scale
            )
        if p["quantType"] == 2:
            bias, scale = (np.repeat(t + 0 * scale, p["quantGroupSize"], 0)[: len(weight)] for t in (bias, scale))
        return x @ ((weight + bias) * scale)

    grid = np.arange(count)[:, None] if kind in (0, 1) else np.arange(count)[None]
    if kind == 4:
        gathered, scattered = p["twoDimTPInfo.agDim"], p["twoDimTPInfo.rsDim"]
        inner = p["twoDimTPInfo.innerDimIsAg"]
        grid = grid.reshape(scattered, gathered) if inner else grid.reshape(gathered, scattered).T
    results = {}
    for (row, column), rank in np.ndenumerate(grid):
        xs = [np.concatenate([ranks[other]["x"] for other in group]) for group in grid]
        xs = [ranks[rank]["x"]] if kind == 3 else xs
        y = sum(product(**{**ranks[other], "x": x}) for other, x in zip(grid[:, column], xs, strict=True))
        y = np.split(y, len(grid), int(y.ndim == 3 and len(y) == 1 and kind == 1))[row] if kind in (1, 4) else y
        results[rank] = y + ranks[rank].get("residual", 0)
    return [results[rank] for rank in range(count)]


def reduced(p, ranks, key):
    total = getattr(np, p[key])([rank["x"] for rank in ranks], axis=0)
    return (total + len(ranks) * ranks[0]["offset"]) * ranks[0]["scale"].ravel() if "scale" in ranks[0] else total


def all_to_all(p, ranks):
    sent = [np.split(rank["x"] if p["transpose"] else rank["x"].ravel(), len(ranks), -1) for rank in ranks]
    return [np.concatenate(received) for received in zip(*sent, strict=True)]


COLLECTIVES = {
    "AllGather": lambda p, ranks: [np.array([rank["x"] for rank in ranks])] * len(ranks),
    "AllReduce": lambda p, ranks: [reduced(p, ranks, "allReduceType")] * len(ranks),
    "AllToAll": all_to_all,
    "Broadcast": lambda p, ranks: [ranks[p["rankRoot"]]["x"]] * len(ranks),
    "LinearParallel": linear_parallel,
    "ReduceScatter": lambda p, ranks: np.split(reduced(p, ranks, "reduceType"), len(ranks)),
}


@pytest.mark.parametrize("op", COLLECTIVES)
def test_collective_agrees_with_numpy_on_every_rank(op):
    operation = all_operations()[f"{op}Operation"]
    for name, call in small_calls(op, 80 if op == "LinearParallel" else 30):
        inputs = [operation.make_inputs(call, f"{name}/{rank}") for rank in range(call["rankSize"])]
        if op == "AllReduce":
            inputs = [[own[0], *inputs[0][1:]] for own in inputs]
        expected = COLLECTIVES[op](call, [named_arrays(call, own) for own in inputs])
        for results, wanted in zip(operation.compute_ranks(call, inputs), expected, strict=True):
            if op in ("LinearParallel", "AllReduce", "ReduceScatter") and results[0].is_floating_point():
                limit = 4 * torch.finfo(results[0].dtype).eps * max(np.abs(wanted).max(), 1)
                np.testing.assert_allclose(as_array(results[0]), wanted, atol=limit)
            else:
                assert_close(results[0], wanted)
