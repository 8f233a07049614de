from dataclasses import replace

import numpy as np
import torch

from tests.recorders.references.atb.drawn_calls import assert_near, drawn_calls, row_of, run


def dynamic(y):
    scale = np.abs(y).max(-1, keepdims=True) / 127
    return [y / scale, scale]


def assert_all_near(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        # A row's scale is float32, but is only as exact as the 16-bit values that it comes from.
        assert_near(
            actual, wanted, steps=2**9 if actual.dtype == torch.float32 and results[0].dtype == torch.int8 else 2
        )


def test_rms_norm_in_every_form():
    forms = set()
    for call, given, results in drawn_calls("RmsNorm", 120):
        gamma = given["gamma"] if call["rstd"] else given["gamma"].ravel() + call["gemma"]
        total = given["x"] + given.get("residual", 0) + np.ravel(given.get("bias", 0))
        norm = np.linalg.norm(total.reshape(-1, gamma.size), axis=1).reshape(
            total.shape[: -gamma.ndim] + (1,) * gamma.ndim
        )
        rstd = (norm**2 / gamma.size + call["epsilon"]) ** -0.5
        normalised = total * rstd * gamma
        y = normalised + np.ravel(given.get("beta", 0))
        expected = (
            [y / given["scale"] + given["offset"]] if "scale" in given else dynamic(y) if "beta" in given else [y]
        )
        expected += [rstd] * call["rstd"] + [total] * (call["layerType"] == 2)
        expected += [normalised] * (call["layerType"] == 3 and "scale" in given)
        assert_all_near(results, expected)
        forms.add((call["layerType"], *given, call["rstd"], call["gemma"], call["fast"]))
    assert len(forms) == 12


def test_rms_norm_backward_is_the_gradient_when_rstd_is_true():
    checked = 0
    for call, given, (dx, dgamma) in drawn_calls("RmsNormBackward", 20):
        if call.inputs["rstd"].fill == "customize" and given["gamma"].size > 4:
            x, gamma = (torch.tensor(given[name], requires_grad=True) for name in ("x", "gamma"))
            (x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * gamma).backward(torch.tensor(given["dy"]))
            assert_near(dx, x.grad, steps=2)
            assert_near(dgamma.to(dx.dtype), gamma.grad, steps=4)
            checked += 1
    assert checked >= 5


def test_layer_norm_in_every_form():
    forms = set()
    for call, given, results in drawn_calls("LayerNorm", 60):
        total = given["x"] + call["zoom"] * given["residual"] if "residual" in given else given["x"]
        plain = call["layerType"] == 1 and not call["normParam.quantType"]
        shape = total.shape[call["normParam.beginNormAxis"] if plain else -1 :]
        gamma, beta = (torch.tensor(given[name]).reshape(shape) for name in ("gamma", "beta"))
        y = torch.nn.functional.layer_norm(torch.tensor(total), shape, gamma, beta, call["epsilon"]).numpy()
        if call["layerType"] == 1:
            expected = [y] if plain else [] if "scale" in given else dynamic(y)
        else:
            expected = [y, total] if call["layerType"] == 2 else [y]
        assert_all_near(results, expected + ([y / given["scale"] + given["offset"]] if "scale" in given else []))
        forms.add((call["layerType"], *call.outputs, *given))
    assert len(forms) == 6


def test_cohere_layer_norm_has_a_weight_for_each_head():
    for call, given, (y,) in drawn_calls("CohereLayerNorm", 8):
        x = given["x"]
        deviation = np.sqrt(x.var(-1, keepdims=True) + call["epsilon"])
        assert_near(y, (x - x.mean(-1, keepdims=True)) / deviation * given["weight"])


def test_a_scale_of_zero_is_moved_away_from_zero():
    row = row_of("RmsNorm", {"layerType": 1, "normParam": {"quantType": 2}}, "h:2,32 h:32 h:32 h:1 i8:1")
    inputs = list(row.inputs)
    inputs[3] = replace(inputs[3], fill="zero")
    assert run(replace(row, inputs=tuple(inputs))).inputs["scale"] > 0
