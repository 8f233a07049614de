"""Golden data for whole models: records each module's calls on the CPU, and judges a port module by module.

Both halves run inside the user's program, because only it has the modules' code and weights. `interception` shows them
every module call, and `boundary` names the tensors that go in and out. `blocks` offers them as context managers, and
`programs` runs a script inside those for the command line. docs/explanation/modules.md is the guide.
"""
