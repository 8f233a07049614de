"""Written as torch_npu's tests are. golden records this file; pytest does not collect it."""

import copy
import unittest

import numpy as np
import torch
import torch_npu
from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU
from torch_npu.testing.common_utils import SkipIfNotGteCANNVersion, SupportedDevices, create_common_tensor
from torch_npu.testing.decorator import Dtypes, instantiate_tests
from torch_npu.testing.testcase import TestCase, run_tests


def pair(*shape, dtype=np.float32, layout=-1):
    return create_common_tensor([dtype, layout, shape], -2, 2)


class Stock(TestCase):
    @SupportedDevices(["Ascend910B", "Ascend910C"])
    @SkipIfNotGteCANNVersion("8.5.0")
    def test_addmm(self):
        for layout in (-1, 29):
            (a, b, c), (x, y, z) = zip(*(pair(16, 16, dtype=np.float16, layout=layout) for _ in range(3)), strict=True)
            wanted = torch.addmm(a.float(), b.float().t(), c.float(), beta=0.5).numpy().astype(np.float16)
            got = torch.addmm(x, y.t(), z, beta=0.5).to("cpu").numpy()
            self.assertRtolEqual(wanted, got, prec16=0.05)

    def test_sort(self):
        host, device = pair(4, 9)
        self.assertRtolEqual(host.sort(1), torch.sort(device, 1))

    def test_out_and_inplace(self):
        (a, x), (b, y) = pair(3, 4), pair(3, 4)
        out = torch.empty(3, 4, device="npu")
        torch.sub(x, y, out=out)
        before = x.cpu()
        x[1].mul_(3)
        self.assertEqual(a - b, out)
        self.assertEqual(a, before)
        a[1] *= 3
        self.assertEqual(a, x.cpu(), 1e-3)

    def test_exp_of_device_draws(self):
        x = torch.randn(5, 7, device=torch.device("npu:0")).half()
        self.assertTrue(x.is_npu)
        self.assertRtolEqual(x.cpu().float().exp().numpy(), x.exp().cpu().numpy().astype(np.float32), 2e-3)

    def test_linear_backward(self):
        host = torch.nn.Linear(6, 4)
        device = copy.deepcopy(host).to("npu")
        seen = []
        for module, x in zip((host, device), pair(5, 6), strict=True):
            x.requires_grad = True
            x.register_hook(lambda gradient: seen.append(gradient.cpu()))
            module(x).square().sum().backward()
        self.assertRtolEqual(host.weight.grad, device.weight.grad.cpu())
        self.assertRtolEqual(seen[0], seen[1])

    def test_batch_norm_statistics(self):
        host, device = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3).npu()
        a, x = pair(8, 3)
        host(a), device(x)
        self.assertRtolEqual(host.running_var, device.running_var.cpu())

    def test_unfold(self):
        a, x = pair(7)
        self.assertRtolEqual(a.unfold(0, 3, 2), x.unfold(0, 3, 2).cpu())

    def test_functions_that_torch_hides(self):
        a, x = pair(1, 2, 4, 4)
        weight, convolve = torch.rand(2, 2, 3, 3), torch._C._nn.slow_conv_transpose2d
        self.assertRtolEqual(convolve(a, weight, 3), convolve(input=x, weight=weight.npu(), kernel_size=3))
        self.assertRtolEqual(torch.arange(4.0), torch.range(0, 3, device="npu"))

    def test_masked_log(self):
        a, x = pair(4, 5)
        wanted, got = a.log().numpy(), x.log().cpu().numpy()
        self.assertRtolEqual(wanted[~np.isnan(wanted)], got[~np.isnan(wanted)])

    def test_allclose(self):
        a, x = pair(40)
        self.assertTrue(torch.allclose(a.tanh(), x.tanh().cpu(), rtol=0.1, atol=0))
        self.assertFalse(torch.equal(a, x.tanh().cpu()))

    def test_own_comparison(self):
        a, x = pair(40)
        self.assertLess(float((a.cumsum(0) - x.cumsum(0).cpu()).abs().max()), 1e-3)

    def test_dropout_twice(self):
        _, x = pair(64, 64)
        results = []
        for _ in range(2):
            torch.manual_seed(1)
            results.append(torch.nn.functional.dropout(x, 0.5))
        self.assertEqual(*results)

    def test_wrong_expectation(self):
        a, x = pair(10)
        self.assertRtolEqual(a.floor(), torch.ceil(x))

    def test_errors(self):
        _, x = pair(2, 3)
        with self.assertRaisesRegex(IndexError, "Dimension out of range"):
            torch.sum(x, dim=5)
        with self.assertRaises(RuntimeError) as caught:
            torch.cos(x)
        self.assertTrue("rank (2) is refused" in str(caught.exception))
        with self.assertRaises(IndexError):
            torch.sum(x.cpu(), dim=5)

    def test_settings(self):
        torch.npu.matmul.allow_hf32 = True
        torch.npu.set_compile_mode(jit_compile=True)
        a, x = pair(4, 4)
        got = torch.mm(x, x)
        torch.npu.matmul.allow_hf32 = False
        self.assertRtolEqual(a @ a, got)

    def test_asks_for_the_chip(self):
        a, x = pair(4)
        power = 2 if "910B" in torch.npu.get_device_name(0) else 3
        self.assertRtolEqual(a**power, torch.pow(x, power))

    @unittest.skip("fails on the old driver")
    def test_skipped(self):
        a, x = pair(4)
        self.assertRtolEqual(a.abs(), x.abs())

    @skipIfUnsupportMultiNPU(2)
    def test_two_devices(self):
        raise SystemExit("must not run")

    def test_host_only(self):
        self.assertEqual(torch.ones(2), torch.ones(2))


@instantiate_tests
class Typed(TestCase):
    @Dtypes(torch.int32, torch.float16)
    def test_neg(self, device, dtype):
        self.assertEqual(
            torch.tensor([-1, 2], dtype=dtype), torch.neg(torch.tensor([1, -2], dtype=dtype, device=device))
        )


class Fused(TestCase):
    def test_rotary_mul_against_small_operators(self):
        x, cos, sin = (torch.rand(1, 2, 3, 8).npu() for _ in range(3))
        got = torch_npu.npu_rotary_mul(x, cos, sin)
        self.assertRtolEqual(got, x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin)

    def test_private_pair(self):
        a, x = pair(3, 5)
        double, total = torch_npu.npu_private_pair(x, mode="both")
        self.assertEqual(double.shape, x.shape)
        self.assertRtolEqual((2 * a).numpy(), (double.cpu() * torch.ones(5)).numpy(), 0.01)
        self.assertEqual(a.sum(1), total)

    def test_private_write(self):
        (a, x), (b, y) = pair(6), pair(6)
        torch_npu.npu_private_accumulate(x, y)
        self.assertRtolEqual(a + b, y.cpu())

    def test_private_gradient(self):
        a, x = pair(6)
        x.requires_grad_()
        square = torch_npu.npu_private_square(x)
        square.backward(torch.ones_like(square))
        self.assertRtolEqual(2 * a, x.grad)

    def test_private_shape(self):
        packed, rest = torch_npu.npu_private_pair(pair(3, 8)[1], mode=torch.quint4x2)
        self.assertEqual(list(packed.shape), [3, 1])
        self.assertTrue(torch.int32 == packed.dtype)
        self.assertIsNone(rest)

    def test_private_dtype(self):
        a, x = pair(6)
        got = torch_npu.npu_private_square(x).cpu().numpy()
        self.assertRtolEqual((a * a).double().numpy().astype(got.dtype), got)

    def test_private_changed(self):
        a, x = pair(6)
        wanted, got = a * a + 1, torch_npu.npu_private_square(x)
        got.add_(1)
        wanted[0] = got[0] = 0
        self.assertRtolEqual(wanted, got)

    def test_private_value(self):
        if torch_npu.npu_private_square(pair(6)[1]).max().item() > 1:
            self.fail()


if __name__ == "__main__":
    run_tests()
