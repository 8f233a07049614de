"""The suite key `intermediates`, which holds a user's kernel to float32 between its inputs and its results."""

import pytest
import torch

from goldenstore.errors import SourceError
from tests.support import golden, record_suite, replay_case, write, write_bundle

CROSS_ENTROPY = """
    op: torch.nn.functional.cross_entropy
    {key}
    cases:
      - name: confident
        args: [{{values: [[6.9, 0.0]], dtype: bfloat16}}, {{values: [0], dtype: int64}}]
        kwargs: {{reduction: sum}}
        grad: true
"""
KERNELS = """
    import torch

    def sound(logits, labels, reduction):
        return torch.nn.functional.cross_entropy(logits.float(), labels, reduction=reduction).to(logits.dtype)

    class Lossy(torch.autograd.Function):
        @staticmethod
        def forward(context, logits, labels):
            context.save_for_backward(logits, labels)
            return sound(logits, labels, "sum")

        @staticmethod
        def backward(context, upstream):
            # The probability 0.999 rounds to 1 in bfloat16, so the gradient is 0 in place of -0.001.
            logits, labels = context.saved_tensors
            return (logits.softmax(-1) - torch.nn.functional.one_hot(labels, 2)) * upstream, None

    def lossy(logits, labels, reduction):
        return Lossy.apply(logits, labels)
"""
MULTIPLY_ADD = """
    intermediates: float32
    cases:
      - name: fused
        op: torch.addcmul
        matrix: {dtype: [float16, bfloat16]}
        args: [&x {shape: [8, 64], dtype: $dtype, normal: [0, 1]}, *x, *x]
"""


def fused(c, a, b, out=None):
    result = (c.float() + a.float() * b.float()).to(c.dtype)
    return result if out is None else out.copy_(result)


def unfused(c, a, b, out=None):
    return torch.add(c, a * b, out=out)


def test_a_gradient_that_was_lost_to_bfloat16_fails_from_the_command_line(tmp_path):
    suite, bundle = write(tmp_path / "loss.yaml", CROSS_ENTROPY.format(key="intermediates: float32")), tmp_path / "b.h5"
    kernel = f"torch.nn.functional.cross_entropy={write(tmp_path / 'kernels.py', KERNELS)}"
    assert golden("record", suite, "-o", bundle).exit_code == 0
    sound = golden("replay", bundle, "--device", "cpu", "--kernel", f"{kernel}:sound")
    assert sound.exit_code == 0, sound.output
    lossy = golden("replay", bundle, "--device", "cpu", "--kernel", f"{kernel}:lossy")
    assert lossy.exit_code == 1 and "grad" in lossy.output, lossy.output


@pytest.mark.parametrize(("word", "status"), [("any", "passed"), ("float32", "failed"), ("FP32", "failed")])
def test_a_case_may_override_its_suite(word, status):
    for recording in record_suite(f"{MULTIPLY_ADD}        intermediates: {word}\n        forms: [call, out]\n"):
        assert replay_case(recording, fused).status == "passed"
        assert replay_case(recording, unfused).status == status


def test_only_the_casts_of_a_users_reference_round(tmp_path):
    source = """
        def plain(c, a, b):
            return c + a * b

        def with_cast(c, a, b):
            return c + (a.float() * b.float()).to(c.dtype)
    """
    file = write(tmp_path / "mine.py", source)
    for function, status in (("plain", "failed"), ("with_cast", "passed")):
        for recording in record_suite(f"{MULTIPLY_ADD}        reference: {file}:{function}\n"):
            assert replay_case(recording, fused).status == "passed"
            assert replay_case(recording, unfused).status == status


def test_edge_cases_keep_the_key():
    edges = "        edges: {skip: [dtypes, long]}\n"
    recordings = record_suite(MULTIPLY_ADD.replace("float16, bfloat16", "bfloat16") + edges)
    _, *edges = recordings
    assert {replay_case(edge, fused).status for edge in edges} == {"passed"}
    assert sum(replay_case(edge, unfused).status == "failed" for edge in edges) > len(edges) / 2


def test_a_shrunk_case_keeps_the_key(tmp_path):
    recordings = record_suite(MULTIPLY_ADD.replace("float16, bfloat16", "bfloat16"))
    bundle, small = write_bundle(tmp_path / "big.h5", recordings), tmp_path / "small.h5"
    kernel = write(tmp_path / "kernel.py", "def unfused(c, a, b):\n    return c + a * b\n")
    options = "--device", "cpu", "--kernel", f"torch.addcmul={kernel}:unfused"
    shrunk = golden("shrink", bundle, "-o", small, *options)
    assert shrunk.exit_code == 0, shrunk.output
    assert small.stat().st_size < bundle.stat().st_size
    assert golden("replay", small, *options).exit_code == 1


def test_another_dtype_is_refused():
    with pytest.raises(SourceError, match=r"line 3.*'intermediates' is any or float32, not 'float16'"):
        record_suite(CROSS_ENTROPY.format(key="intermediates: float16"))


def test_whole_numbers_are_not_rounded_in_passing(tmp_path):
    file = write(tmp_path / "mine.py", "def plain(c, a, b):\n    return c + a * b\n")
    (recording,) = record_suite(f"""
        cases:
          - name: whole
            op: torch.addcmul
            reference: {file}:plain
            intermediates: float32
            args: [{{values: [-288], dtype: bfloat16}}, &x {{values: [17], dtype: bfloat16}}, *x]
    """)
    assert replay_case(recording, fused).status == "passed"
