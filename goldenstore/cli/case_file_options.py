"""The options with which `record` and `check` read ATK and TTK files."""

from pathlib import Path

import click

op_maps = click.option(
    "--op-map",
    "op_maps",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For ATK and TTK: a YAML file that maps more operators to calls. Repeats.",
)
golden_scripts = click.option(
    "--golden",
    "golden_scripts",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="For TTK: a golden.py to take expected values from, whose code is run. Repeats.",
)
