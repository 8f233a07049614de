"""Records cases from unmodified torch_npu test files, by running them with the CPU playing the NPU.

`plans` lists one plan for each file. To build it, `isolation` forks a process, in which `running` has one of the
`runners` import the file against the imitation of torch_npu in `stand_in`. While a test runs, `tracer` notes each call
on a "device" tensor in a `graph`. Whenever the test compares a result, `collector` cuts the calls behind it out of the
graph and makes a case.
"""
