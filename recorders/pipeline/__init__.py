"""Runs the plans that sources list, to record them into a bundle or to check that their operators accept them.

`recording` leads a recording. `jobs` hands each plan to a `reference_worker`, in which `job_recording` and
`plan_recording` compute its cases. They are kept in a `journal` until the bundle is written. `checking` leads `golden
check`, whose workers run `plan_checking`.
"""
