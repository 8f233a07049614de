"""Algorithms from CANN's published kernels, restated on the CPU to look for false alarms.

Each function rounds where the real kernel rounds, and covers only the modes that its entry calls. Files under `arch35`
are the Ascend950's kernels, and the others are the 910B's. None of this has been compared with a card: `arithmetic`
lists what is assumed about the hardware, and tile lengths are typical ones, since the host chooses them by shape.

Every third entry is held out. Do not tune the verdict on those, or their score stops being a blind one.
"""
