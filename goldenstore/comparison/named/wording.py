"""The named standards' problems in words. Each is a format string over a finding's figures."""

PHRASES = {
    "counted": "{mismatches:,} of {elements:,} elements miss the absolute tolerance of {tolerance:g} and "
    "{relative_misses:,} the relative one, where {allowed:,} may",
    "nan-places": "{mismatches:,} of {elements:,} elements are NaN on one side only",
    "lone-nan": "assertRtolEqual raises on a 0-dimensional NaN",
    "no-rule": "this standard's tool cannot compare {dtype} outputs, and fails them",
    "share": "{percentage:g}% of the elements are within tolerance, where {required:g}% must be",
    "figure": "{metric} is {measured:.4g}, where the limit is {limit:.4g}",
    "msprobe-error": "msprobe error: {mismatches:,} of {elements:,} elements have a relative error of {bound:g} "
    "or more",
    "msprobe-warning": "msprobe warning: {mismatches:,} of {elements:,} elements have a relative error of {bound:g} "
    "or more",
    "cosine": "msprobe error: the cosine similarity is {cosine:.4g}, and must exceed 0.99",
    "one-side-zero": "msprobe error: only the {side} output is all zeros",
    "zeros-share": "msprobe error: the share of zeros is off by {gap:.3g}, and must be within 0.1",
}
