import numpy as np

from tests.recorders.references.atb.drawn_calls import assert_near, drawn_calls


def positions(lengths):
    return [position for length in lengths for position in range(length)]


def turned(x, cos, sin, distance):
    """Each element is paired with the one `distance` away, in its block of twice that many."""
    y = np.empty_like(x)
    for index in range(x.shape[-1]):
        partner = -x[..., index + distance] if index // distance % 2 == 0 else x[..., index - distance]
        y[..., index] = x[..., index] * cos[:, index, None] + partner * sin[:, index, None]
    return y


def test_rope_turns_pairs_within_each_block():
    seen = set()
    for call, given, results in drawn_calls("Rope", 40):
        size, tokens, parts = given["cos"].shape[1], given["lengths"].sum(), call["rotaryCoeff"]
        rows = positions(given["lengths"]) if call["cosFormat"] else list(range(tokens))
        for name, actual in zip("qk", results, strict=True):
            x = given[name].reshape(tokens, -1, size)
            assert_near(actual, turned(x, given["cos"][rows], given["sin"][rows], size // parts))
        if parts == size:
            assert np.array_equal(given["sin"][:, ::2], given["sin"][:, 1::2])
        seen.add((min(parts, 5), call["cosFormat"] and len(given["lengths"]) > 1))
    assert len(seen) == 6


def test_rope_q_concat_puts_the_rotated_head_first():
    for _, given, (y,) in drawn_calls("RopeQConcat", 5):
        size = given["cos"].shape[1]
        q = given["q"].reshape(len(y), -1, size)
        assert_near(y, np.concatenate([turned(q, given["cos"], given["sin"], size // 2), given["tail"]], axis=-1))


def test_rope_grad_scales_each_half_without_exchanging_them():
    for call, given, results in drawn_calls("RopeGrad", 5):
        cos, sin = (given[name][positions(call["qSeqLen"])] for name in ("cos", "sin"))
        factor = np.hstack([cos[:, :64] + sin[:, 64:], cos[:, 64:] - sin[:, :64]])
        for name, actual in zip(("dq", "dk"), results, strict=True):
            assert_near(actual, given[name] * np.tile(factor, actual.shape[1] // 128))


def test_dynamic_ntk_gives_sines_then_cosines_at_each_sequences_frequencies():
    for _, given, (sin, cos) in drawn_calls("DynamicNTK", 8):
        sequences = [index for index, length in enumerate(given["lengths"]) for _ in range(length)]
        turns = np.exp(1j * given["positions"][:, None] * np.tile(given["frequencies"][sequences], 2))
        assert_near(sin, turns.imag)
        assert_near(cos, turns.real)
        assert given["lengths"].min() >= 1
