"""Judges the modules of a running port against a recording.

`replayer` follows the port's calls. It finds each one's counterpart in the `recorded` step by its path, with the help
of the `module_map` and of `matching`, and `exchanging` swaps its tensors for the recorded ones. `judging` holds them to
their budgets, with `weights`, `quantised` and `gradients` for those parts, and `blaming` decides whose fault that is.
"""
