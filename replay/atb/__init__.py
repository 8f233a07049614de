"""Runs the operations of ATB (Ascend Transformer Boost) on an NPU.

There are three routes: ATB's test library (`library`), its Python bindings (`bindings`), and the nearest torch or
torch_npu operator (`torch_route`). `routes` chooses one. `goldenstore.model.atb_step` defines the form of a step.
"""
