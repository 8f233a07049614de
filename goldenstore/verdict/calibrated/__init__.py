"""The default standard: one module for each kind of rule that recording can store for an output."""
