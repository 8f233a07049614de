"""Reads the cases that people have, in whatever form, as plans for the pipeline."""
