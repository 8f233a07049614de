"""Replays recorded cases on a device.

`engine` is the entry point. It selects the cases and gives them to `scheduling`, which runs worker processes. In each
worker, `runner` executes one case at a time on one of the `devices` and has its outputs judged.
"""
