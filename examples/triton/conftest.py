"""Lets the test import the kernel beside it, whatever way pytest is set to import tests."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
