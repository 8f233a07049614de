"""The language in which an ATB operation states which calls it accepts."""
