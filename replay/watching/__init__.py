"""Watches the user's code while a case runs, for the faults that its outputs alone do not show.

`allocations` finds writes outside the tensors that a kernel allocates. `rehearsal` brings out results that it caches.
`replacements` tells whether a case reached any kernel that an imported library put in the place of torch's. `watch`
applies the first two to a kernel, and `source_lines` says where in the user's code something happened.
"""
