"""Ascend Transformer Boost: its case files, and the rules, inputs and references of its operations."""
