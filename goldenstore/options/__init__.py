"""Declares each option of replaying and judging once, for the command line, the Python API, pytest and reruns.

`declarations` lists the options, and says how to add one. `option` is the record that describes an option, and `kinds`
has the kinds of value that one can take.

The pytest plugin imports this package in every pytest run, so it may import only the standard library and
`goldenstore.errors`.
"""
