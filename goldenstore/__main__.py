"""Makes `python -m goldenstore` the same as the `golden` command."""

from goldenstore.cli import main

main()
