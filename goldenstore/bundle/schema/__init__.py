"""The JSON that a bundle stores, declared apart from the in-memory model so that each can change without the other.

`format_1` and `format_2` declare the records of each format version. `migrations` brings old records up to the newest
version, and `translation` converts between that version and the model.
"""
