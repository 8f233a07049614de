"""The code that a reproduction carries beside its copy of the judge. It runs where only torch is installed."""
