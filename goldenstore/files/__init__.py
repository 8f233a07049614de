"""Safe handling of ordinary files: atomic writes, YAML as people type it, size limits, and users' paths and code."""
