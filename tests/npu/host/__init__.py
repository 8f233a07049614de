"""The real torch_npu wheel on a machine with no NPU: its devices are host memory.

`build.py` makes the stand-in CANN libraries, and `--import tests.npu.host.active` supplies values (`kernels.py`).
The environment describes the pretend host:

    PRETEND_SOC        the chip's name (Ascend910B3)
    PRETEND_DEVICES    how many cards there are (1); ASCEND_RT_VISIBLE_DEVICES chooses among them
    PRETEND_BROKEN     cards whose every synchronise fails, such as `0,2`
    PRETEND_MEMORY     bytes of memory on each card (8 GiB)
    PRETEND_FORMATS    1 grants private formats, as labels on row-major memory

`controls.py` injects faults into a running process. Events measure the host's clock.
"""
