"""Token sampling. Both operations are deterministic: their random numbers are those of glibc's `rand`."""

import numpy as np
import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, F16, F32, HALVES, I32, P310
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, Size

SINGLE, MULTINOMIAL, EXPONENTIAL, MULTINOMIAL_WITH_LOGS, EXPONENTIAL_WITH_LOGS = range(5)

_CLOCK_SEED = 2**32 - 1
_NO_LOG = -9999.0
_LEADERS = 24
"""How many tokens of a generated row hold nearly all of its probability."""


def glibc_draws(seed: int, count: int) -> list[float]:
    """Returns the first `count` values of glibc's `rand() / RAND_MAX` after `srand(seed)`.

    glibc uses an additive generator with lags 31 and 3, whose state is seeded by a Lehmer generator.
    """
    state = [seed % 2**32 or 1]
    signed = state[0] - 2**32 * (state[0] >= 2**31)
    state += [signed * pow(16807, power, 2**31 - 1) % (2**31 - 1) for power in range(1, 31)]
    state += state[:3]
    while len(state) < 344 + count:
        state.append((state[-31] + state[-3]) % 2**32)
    return [(word >> 1) / (2**31 - 1) for word in state[344:]]


class Multinomial(Operation):
    chips = (A2,)

    def rules(self, c: Rules) -> None:
        samples = c.integer("numSamples", 1, low=1, high=64, draw=[1, 2, 7, 16, 33, 64])
        c.integer("randSeed", 0, draw=range(1000))
        c.statuses(rank="TENSOR_DIM")
        batch, tokens = c.input("probs", F16, [ANY, ANY], bounds=(0, 1)).shape
        c.require(samples <= tokens, f"numSamples must be at most {tokens}", "S:ERROR_INVALID_PARAM")
        c.kernel_needs(samples < tokens, f"numSamples must be below {tokens}")
        c.output("picks", I32, [batch, samples])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        # Multiples of 1/1024 add up exactly in float16, in any order. No running sum is put next to a draw.
        draws = np.array(glibc_draws(call["randSeed"], call["numSamples"])) * 1024
        cuts = np.setdiff1d(np.arange(1, 1024), np.concatenate([np.floor(draws), np.ceil(draws)]))
        batch, tokens = call.inputs["probs"].shape
        probs, likely = np.zeros((batch, tokens), np.float32), min(tokens, 256)
        for row in probs:
            sums = np.sort(data.rng.choice(cuts, likely - 1, replace=False))
            row[np.sort(data.rng.choice(tokens, likely, replace=False))] = np.diff([0, *sums, 1024]) / 1024
        return {"probs": probs}

    def reference(self, call: AcceptedCall, probs: Tensor) -> Tensor:
        if call["randSeed"] % 2**32 == _CLOCK_SEED:
            raise Unsupported("Multinomial seeded from the clock has no expected value")
        sums = probs.float().cumsum(-1)
        draws = glibc_draws(call["randSeed"], call["numSamples"])
        return torch.stack([(sums <= draw).sum(-1) for draw in draws], dim=1) % probs.shape[1]


class TopkToppSampling(Operation):
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        kind = c.integer("topkToppSamplingType", SINGLE, range(5))
        if kind != EXPONENTIAL:
            c.kernel_only_on(A2, P310, what=f"topkToppSamplingType {kind}")
        vocabulary = Size(draw=[100, 127, 256, 1000, 4097])
        probs = c.input("probs", HALVES, [Size(high=512, draw=range(1, 9)), vocabulary], bounds=(-5, 5))
        batch, tokens = probs.shape
        if kind == SINGLE:
            c.integer("topk", 100, low=1, high=tokens, draw=[1, 5, 20, 100])
            c.integer("randSeed", 0, draw=range(1000))
        else:
            c.input("top_k", I32, [batch, 1], bounds=(1, 20), fill="random")
        c.input("top_p", probs.dtype, [batch, 1], bounds=(0, 1), fill="random")
        if kind == MULTINOMIAL:
            c.integers("randSeeds", [], batch)
        elif kind == MULTINOMIAL_WITH_LOGS:
            c.input("draws", F32, [batch, 1], legal=(0, 1), fill="random")
        elif kind != SINGLE:
            c.input("noise", probs.dtype, probs.shape)
        c.output("token", I32, [batch, 1])
        c.output("probability", probs.dtype, [batch, 1])
        if kind >= MULTINOMIAL_WITH_LOGS:
            size = c.integer("logProbsSize", 0, low=0, high=min(tokens, 16384), draw=[1, 5, 16, 33])
            c.output("logs", F32, [batch, size], accepts=None if size else [Axes(each=Size(low=0))])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        """Draws peaked probabilities, like a language model's.

        A row is drawn again if a tie or a rounding error could change which token is chosen.
        """
        given = {name: data.declared(operand) for name, operand in call.inputs.items() if name != "probs"}
        operand = call.inputs["probs"]
        (batch, tokens), dtype = operand.shape, torch_dtype(operand.dtype)
        given["top_p"] = given["top_p"].abs().clamp(max=1).nan_to_num(0.5)
        if "top_k" in given:
            given["top_k"] = given["top_k"].clamp(0, tokens - 1)
        if "noise" in given:
            given["noise"] = torch.from_numpy(data.rng.exponential(size=operand.shape) + 1e-3).to(dtype)
        ordered, unsettled = torch.zeros(operand.shape, dtype=dtype), torch.ones(batch, dtype=torch.bool)
        for attempt in range(40):
            count = int(unsettled.sum())
            ordered[unsettled] = _peaked(data, count, tokens).to(dtype)
            if attempt >= 5:
                given["top_p"][unsettled] = torch.from_numpy(data.rng.uniform(0.05, 0.9, (count, 1))).to(dtype)
            unsettled = _near_a_boundary(call, ordered, given)
            if not unsettled.any():
                break
        return {**given, "probs": ordered.gather(1, torch.from_numpy(data.rng.random(operand.shape).argsort()))}

    def reference(self, call: AcceptedCall, probs: Tensor, **given: Tensor) -> list[Tensor]:
        ordered, order = probs.sort(dim=-1, descending=True, stable=True)
        position, last, sums = _choose(call, ordered, given)
        results = [order.gather(1, position), ordered.gather(1, position)]
        if "logs" in call.outputs:
            size = call["logProbsSize"]
            logs = (ordered[:, :size].float() / sums.gather(1, last).to(probs.dtype).float()).log()
            results.append(logs.masked_fill(torch.arange(size) > last, _NO_LOG))
        return results


def _choose(
    call: AcceptedCall, ordered: Tensor, given: dict[str, Tensor], skew: float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the chosen position, the last position within top-p, and the running sums of the probabilities.

    `ordered` is sorted in descending order. `skew` scales the thresholds, to imitate a rounding error.
    """
    kind, kept = call["topkToppSamplingType"], ordered.float()
    if kind == SINGLE:
        kept = kept[:, : call["topk"]]
    else:
        kept = kept.masked_fill(kept < kept.gather(1, given["top_k"].long()), 0)
    sums, top_p = kept.cumsum(-1), given["top_p"].float() * skew
    if "noise" in given:
        kept = kept.masked_fill(sums > top_p, 0)
        last = ((kept > 0).sum(-1, keepdim=True) - 1).clamp(min=0)
        return (kept / given["noise"].float()).argmax(-1, keepdim=True), last, sums
    last = ((sums < top_p).sum(-1, keepdim=True) - 1).clamp(min=0)
    threshold = _draws(call, given) * sums.gather(1, last) * skew
    passed = sums <= threshold if kind == SINGLE else sums < threshold
    return torch.minimum(passed.sum(-1, keepdim=True), last), last, sums


def _draws(call: AcceptedCall, given: dict[str, Tensor]) -> Tensor:
    if "draws" in given:
        return given["draws"]
    if call["topkToppSamplingType"] == SINGLE:
        return torch.tensor(glibc_draws(call["randSeed"], len(given["top_p"])))[:, None]
    return torch.tensor([glibc_draws(seed, 1) for seed in call["randSeeds"]])


def _peaked(data: Data, batch: int, tokens: int) -> Tensor:
    """Draws descending probabilities. The first `_LEADERS` differ even in bfloat16; the rest total under 0.001."""
    leaders = np.cumprod(data.rng.uniform(0.55, 0.92, (batch, min(tokens, _LEADERS))), axis=1)
    leaders /= leaders.sum(1, keepdims=True)
    level = np.minimum(leaders[:, -1:] / 2, 1e-3 / tokens)
    return torch.from_numpy(np.hstack([leaders * 0.999, level * np.linspace(1, 0.1, tokens - leaders.shape[1])]))


def _near_a_boundary(call: AcceptedCall, ordered: Tensor, given: dict[str, Tensor]) -> Tensor:
    """Returns, for each row, whether a rounding error could make a correct kernel choose differently."""
    slack = 3 * torch.finfo(ordered.dtype).eps
    (low, low_last, sums), (high, high_last, _) = (_choose(call, ordered, given, 1 + step) for step in (-slack, slack))
    near = (low != high) | (high >= _LEADERS)
    if "logs" in call.outputs:
        near |= (low_last != high_last) | (high_last >= _LEADERS)
    if "noise" in given and ordered.shape[1] > 1:
        ratios = (ordered.float() / given["noise"].float()).masked_fill(torch.arange(sums.shape[1]) > high_last, 0)
        best = ratios.topk(2).values
        near |= best[:, 1:] > best[:, :1] * (1 - slack)
    return near.flatten()
