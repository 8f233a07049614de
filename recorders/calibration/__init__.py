"""Works out what each output of a case should be, and how far an honest kernel may land from it.

docs/explanation/error-analysis.md is the guide to this package. In short, `tracing` follows the reference operator by
operator, `operators` says what error each one adds, and `rules` turns the result into what a bundle stores.
"""

from goldenstore.recorders.calibration.calibrating import Calibrated, calibrate
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.marks import computed_in_float32, in_float32, unspecified

__all__ = ["Calibrated", "Computation", "calibrate", "computed_in_float32", "in_float32", "unspecified"]
