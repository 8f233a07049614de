"""The functions of the Python API, which users import from `goldenstore` and docs/reference/python.md describes."""
