"""Runs an ATB operation as its nearest torch or torch_npu counterpart."""
