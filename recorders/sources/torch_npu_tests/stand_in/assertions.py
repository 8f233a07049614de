"""Imitates torch_npu's `TestCase` and `pytest.raises`, and wraps the comparison functions of torch and NumPy.

A comparison of a device result is not evaluated here. It is passed to the collector, which makes a case of it.
"""

import os
import random
import re
import unittest
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch

from goldenstore.model.expectation import Raises
from goldenstore.recorders.sources.torch_npu_tests.collector import Collector, Refusal, Tolerance
from goldenstore.recorders.sources.torch_npu_tests.values import Unknown


class TestCase(unittest.TestCase):
    collector: ClassVar[Collector]
    precision = 1e-5
    exact_dtype = False
    npu_device = "npu:0"

    def setUp(self) -> None:
        # As in the real class, whose tests may rely on what these draw.
        seed = int(os.environ.get("SEED", "666"))
        torch.manual_seed(seed)
        random.seed(seed)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: Any = None,
    ) -> None:
        self.collector.compare(x, y, Tolerance(float(prec), float(prec16), same_dtype=not auto_trans_dtype))

    def assertEqual(self, x: Any, y: Any, prec: Any = None, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        bound = self.precision if prec is None or isinstance(prec, str) else prec
        self.collector.compare(x, y, Tolerance(atol=float(bound)))

    def assertAlmostEqual(self, x: Any, y: Any, places: Any = None, msg: Any = None, delta: Any = None) -> None:
        self.assertEqual(x, y, 10.0**-places if places else delta)

    def assertTensorsSlowEqual(self, x: Any, y: Any, prec: Any = None, message: str = "") -> None:
        self.assertEqual(x, y, prec)

    def assertNotEqual(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, because a case cannot express that two results differ."""

    def assertIsNone(self, obj: object, msg: Any = None) -> None:
        super().assertIsNone(None if isinstance(obj, Unknown) else obj, msg)

    def assertRaises(self, kind: Any, *call: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return self.assertRaisesRegex(kind, "", *call, **kwargs)

    def assertRaisesRegex(self, kind: Any, pattern: Any, *call: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        block = _ExpectedError(self.collector, kind, getattr(pattern, "pattern", pattern))
        if not call:
            return block
        with block:
            call[0](*call[1:], **kwargs)
        return None


def raises(kind: Any, *call: Any, **kwargs: Any) -> Any:
    """Replaces `pytest.raises`, as a block or as a call."""
    if not call:
        pattern = kwargs.get("match") or ""
        return _ExpectedError(TestCase.collector, kind, getattr(pattern, "pattern", pattern))
    with _ExpectedError(TestCase.collector, kind, "") as block:
        call[0](*call[1:], **kwargs)
    return block


class _Message(str):
    """The message of an error that only the device can raise.

    It claims to contain any text. The first text that the test looks for becomes the case's `raises.match`.
    """

    refusal: Refusal

    def __contains__(self, part: object) -> bool:
        if not self.refusal.raises.match:
            self.refusal.raises.match = re.escape(str(part)).replace("\\ ", " ")
        return True


class _Awaited(RuntimeError):
    """The exception that a test is shown after an `assertRaises` block that called the device."""

    def __str__(self) -> str:
        return self.args[0]


class _ExpectedError:
    def __init__(self, collector: Collector, kind: Any, match: str) -> None:
        kinds = kind if isinstance(kind, tuple) else (kind,)
        common = next(base for base in kinds[0].__mro__ if all(issubclass(one, base) for one in kinds))
        self._collector, self._kind, self._raises = collector, kind, Raises(common.__name__, match)

    def __enter__(self) -> "_ExpectedError":
        self._refusal = self._collector.expect_error(self._raises)
        return self

    @property
    def value(self) -> BaseException | None:
        """pytest's name for the exception."""
        return self.exception

    @property
    def type(self) -> Any:
        return self._kind

    def match(self, pattern: Any) -> bool:
        self._raises.match = self._raises.match or getattr(pattern, "pattern", pattern)
        return True

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> bool:
        from_device = error is None or error is self._refusal.error
        if not from_device:
            self._refusal.nodes.clear()
        if not self._collector.end_expected_error():
            self.exception = error
            return isinstance(error, self._kind)
        message = _Message(error or "")
        message.refusal = self._refusal
        self.exception = _Awaited(message)
        return True


def watch_library_comparisons() -> None:
    """Wraps the comparison functions that the tracer cannot see. It does see `torch.allclose` and `torch.equal`."""
    _watch(torch.testing, "assert_close", _closeness)
    _watch(np, "allclose", lambda a, b, rtol=1e-5, atol=1e-8, **_: Tolerance(rtol=rtol, atol=atol), True)
    _watch(np, "array_equal", lambda a, b, **_: Tolerance(atol=0.0), True)
    _watch(np.testing, "assert_allclose", lambda a, b, rtol=1e-7, atol=0.0, **_: Tolerance(rtol=rtol, atol=atol))
    _watch(np.testing, "assert_array_equal", lambda a, b, *_, **__: Tolerance(atol=0.0))


def _closeness(a: Any, b: Any, rtol: Any = None, atol: Any = None, check_dtype: bool = True, **_: Any) -> Tolerance:
    if rtol is None or atol is None:
        dtypes = [side.dtype for side in (a, b) if isinstance(side, torch.Tensor)]
        rtol, atol = torch.testing._comparison.default_tolerances(*dtypes or [torch.float32])
    return Tolerance(rtol=rtol, atol=atol, same_dtype=check_dtype)


def _watch(module: Any, name: str, tolerance: Callable[..., Tolerance], answer: bool | None = None) -> None:
    """Wraps a comparison function. When the collector takes a comparison for a case, the function returns `answer`."""
    original = getattr(module, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        if not args and "actual" in kwargs:
            args = (kwargs.pop("actual"),)
        if len(args) == 1:
            args += tuple(kwargs.pop(key) for key in ("expected", "desired") if key in kwargs)
        if len(args) > 1 and TestCase.collector.compare(args[0], args[1], tolerance(*args, **kwargs)):
            return answer
        return original(*args, **kwargs)

    setattr(module, name, watched)
