"""Expands `npu:all` into one device for each card.

A worker process counts the cards, because that means loading the device's software, which may crash.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from goldenstore.errors import DeviceError, UsageError
from goldenstore.replay.devices import DEVICES, DeviceSpec
from goldenstore.workers import Lost, Pool, Sent

_COUNT_SECONDS = 300.0


def each_card(specs: Sequence[DeviceSpec]) -> list[DeviceSpec]:
    """Returns the devices as they are or, if one of them is `KIND:all`, every card of that kind."""
    everything = next((spec for spec in specs if spec.place == "all"), None)
    if everything is None:
        return list(specs)
    count = 0
    with Pool[DeviceSpec]([_Counter], _COUNT_SECONDS) as pool:
        for event in pool.run([everything]):
            if isinstance(event, Sent):
                count = event.reply
            elif isinstance(event, Lost):
                raise DeviceError(f"cannot count the cards of {everything}: {event.reason}. Try `golden doctor`.")
    return [dataclasses.replace(everything, place=str(index)) for index in range(count)]


class _Counter(contextlib.AbstractContextManager["_Counter"]):
    def __exit__(self, *exception: object) -> None:
        return None

    def greeting(self) -> None:
        return None

    def handle(self, spec: DeviceSpec) -> Iterator[int]:
        count = getattr(DEVICES.load(spec.kind), "count", None)
        if count is None:
            raise UsageError(f"--device {spec}: {spec.kind} devices must be named one by one")
        yield count()
