"""Textbook formulas, which give an operator's error. Importing a family adds its formulas to the table."""

from goldenstore.recorders.calibration.operators.formulas import (  # noqa: F401
    activations,
    arithmetic,
    losses,
    norms,
    products,
    reductions,
    softmax,
)
from goldenstore.recorders.calibration.operators.formulas.table import CHECKED, FORMULAS

__all__ = ["CHECKED", "FORMULAS"]
