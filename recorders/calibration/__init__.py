"""Works out what each output should be, and how far an honest kernel may land from it."""

from goldenstore.recorders.calibration.calibrating import Calibrated, calibrate
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.tracing.tracer import in_float32, unspecified

__all__ = ["Calibrated", "Computation", "calibrate", "in_float32", "unspecified"]
