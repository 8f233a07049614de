"""Judges the modules of a running port against a recording.

`replayer` follows the port's calls. It finds each one's counterpart in the `recorded` step by its path, with the help
of the `module_map` and of `matching`, and exchanges its tensors for the recorded ones. `judging` gives each call its
result, with `weights`, `quantised` and `gradients` for those parts of it.
"""
