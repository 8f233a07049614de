"""`--import tests.npu.host.active` switches the host kernels on for the rest of the worker's life."""

from tests.npu.host.kernels import HostKernels

HostKernels().__enter__()
