import numpy as np
import pytest

from goldenstore.errors import Unsupported
from tests.recorders.references.atb.drawn_calls import assert_near, drawn_calls, row_of, run, unpacked, untiled


@pytest.mark.parametrize("soc", ["Ascend910B", "Ascend310P", "Ascend910A", "Ascend950"])
def test_linear_is_a_product_for_each_matrix_of_the_batch(soc):
    seen = set()
    for call, given, (y,) in drawn_calls("Linear", 80 if soc == "Ascend910B" else 20, soc):
        x, weight = given["x"], untiled(given["weight"]) if given["weight"].ndim == 4 else given["weight"]
        x = x.swapaxes(0, 1) if call["matmulType"] else x
        products = []
        for index, left in enumerate(x.reshape(-1, *x.shape[-2:])):

            def own(array, rank, index=index):
                stacked = array.reshape(-1, *array.shape[-rank:])
                return stacked[index if len(stacked) > 1 else 0]

            right = own(weight, 2)
            product = (left.T if call["transposeA"] else left) @ (right.T if call["transposeB"] else right)
            product = product + (own(given["bias"], 1) if "bias" in given else 0)
            product = product * (own(unpacked(given["scale"]), 1) if "scale" in given else 1)
            product = product * (given["token_scale"][:, None] if "token_scale" in given else 1)
            products.append(product + (own(given["accumulator"], 2) if "accumulator" in given else 0))
        assert_near(y, np.stack(products, axis=call["matmulType"]), steps=2)
        seen |= {*given, given["weight"].ndim}
    assert seen >= {"bias", "scale", 2, 4}
    assert soc != "Ascend910B" or seen >= {"token_scale", "accumulator", 3}


def test_packed_scales_hold_only_the_bits_that_the_hardware_reads():
    for _, given, _ in drawn_calls("Linear", 5, outDataType=1, quantMode=1):
        assert not (given["scale"] & ~0xFFFFE000).any()
        assert 0 < np.abs(unpacked(given["scale"])).max() <= 2


def test_linear_sparse_uses_the_uncompressed_weight():
    for _, given, (y,) in drawn_calls("LinearSparse", 3, "Ascend310P"):
        assert_near(y, (given["x"] @ given["weight"].T + given["bias"]) * unpacked(given["scale"]))


def test_each_group_adds_its_part_of_the_depth():
    for call, given, (y,) in drawn_calls("GroupedMatmulInplaceAdd", 12):
        x, weight, ends = given["x"].T if call["transposeA"] else given["x"], given["weight"], given["ends"]
        assert ends[-1] == len(weight)
        assert (np.diff(ends) >= 0).all()
        expected = given["accumulator"].reshape(len(ends), len(x), -1).copy()
        for depth in range(len(weight)):
            expected[(ends <= depth).sum()] += np.outer(x[:, depth], weight[depth])
        assert_near(y, expected, steps=4)


@pytest.mark.parametrize("down", [0, 1])
@pytest.mark.parametrize("out_type", [-1, 1])
def test_each_token_goes_through_its_own_experts(down, out_type):
    for call, given, (y,) in drawn_calls("GroupedMatmulWithRouting", 2, groupedMatmulType=down, outDataType=out_type):
        expected, routes = np.zeros(y.shape), set()
        for position, token in enumerate(given["token_numbers"]):
            expert, source = (given["expert_ends"] <= position).sum(), position if down else token
            weight = given["weight"][expert]
            product = given["x"][source] @ (weight.T if call["transposeB"] else weight)
            if out_type != -1:
                product = product * given["weight_scale"][expert] * given["token_scale"][source]
            expected[token if down else position] += product
            routes.add((token, expert))
        assert_near(y, expected)
        assert set(np.bincount([token for token, _ in routes])) == {call["topK"]}


def test_strided_products_follow_their_strides():
    for call, given, (y,) in drawn_calls("StridedBatchMatmul", 12):
        expected = np.full(y.shape, np.nan)
        flat, starts = {"A": given["a"].ravel(), "B": given["b"].ravel()}, dict.fromkeys("ABC", 0)
        for batch in range(call["batch"]):
            m, n, k = (call[key][batch] for key in "mnk")
            sizes = {"A": (k, m) if call["transA"] else (m, k), "B": (n, k) if call["transB"] else (k, n), "C": (m, n)}
            for head in range(call["headNum"]):
                places = {}
                for name, size in sizes.items():
                    rows, columns = np.indices(size)
                    first = starts[name] + head * call[f"stride{name}"][batch]
                    places[name] = first + rows * call[f"ld{name.lower()}"][batch] + columns
                left, right = (flat[name][places[name].T if call[f"trans{name}"] else places[name]] for name in "AB")
                expected[places["C"]] = left @ right
            for name, (rows, columns) in sizes.items():
                starts[name] += call["headNum"] * rows * columns
        assert_near(y, expected)


def test_overlapping_strided_products_have_no_reference():
    lists = {key: [2] for key in ("m", "n", "k", "lda", "ldb", "ldc", "strideA", "strideB", "strideC")}
    with pytest.raises(Unsupported, match="overlap"):
        run(row_of("StridedBatchMatmul", {**lists, "headNum": 2}, "h:8 h:8"))
