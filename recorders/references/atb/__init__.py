"""The CPU model of each operation of the Ascend Transformer Boost library (ATB)."""
