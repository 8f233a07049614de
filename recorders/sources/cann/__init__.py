"""The case files of CANN's operator repositories as a source: ATK's JSON and TTK's CSV.

`atk` and `ttk` read a file into descriptions, without importing torch. `table` turns a description into the torch call
that reaches its operator, and `drafting` builds that call's program in a worker. `plans` is what the pipeline sees.
"""
