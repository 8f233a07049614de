"""The CPU model of the operations of the Ascend Transformer Boost library (ATB).

ATB describes a test as a row of a CSV file: an operation, its parameters, and the dtype, format and shape of each
tensor. For each operation, the model says which rows ATB accepts, makes meaningful input data, and computes the
expected outputs.

Start with `operation.Operation`, which shows how to add one. The operations are in `operations`, and the language of
their rules is in `rules`.
"""
