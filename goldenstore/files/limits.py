"""The sizes past which input is refused. Each is far above real use; docs/reference/limits.md lists them."""

MAX_CASES = 20_000_000
MAX_METADATA_BYTES = 64 << 20
"""The size of one page of listings or descriptions, once decompressed."""
MAX_BUFFER_BYTES = 64 << 30
MAX_DIMENSIONS = 64
MAX_RANKS = 1024
MAX_STEPS = 10_000
MAX_NESTING = 32
"""The depth of lists and mappings, in a step's arguments or a YAML file."""

MAX_YAML_BYTES = 16 << 20
MAX_YAML_NODES = 2_000_000
"""The number of values in a YAML file, with its aliases expanded."""
MAX_DIGITS = 400
"""The length of an integer in a YAML file."""
MAX_MATRIX_CASES = 100_000
"""The number of cases that one suite entry's `matrix` expands to."""
