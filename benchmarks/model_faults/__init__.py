"""Plants faults in real models, and counts how often `first_bad` names the right module."""
