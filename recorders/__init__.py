"""Sources of cases, CPU references and the recording pipeline."""
