"""Runs the probes in a worker process, so that a card which faults, crashes or hangs costs only one of them."""

import contextlib
import functools
from collections.abc import Iterator

from goldenstore.errors import UnfitDevice, Unsupported
from goldenstore.execution.error_text import describe_error
from goldenstore.replay.devices import DEVICES, DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.selftest.findings import Probe
from goldenstore.workers import Lost, Pool, Retire, Sent

_DESCRIBE = "describe"


def probe_device(spec: DeviceSpec, options: ReplayOptions, environment: dict[str, str]) -> Iterator[Probe]:
    """Fills `environment` with the device's, and then yields the result of each probe."""
    names: list[str] = []
    with Pool[str]([functools.partial(_Prober, spec, options)], options.timeout) as pool:
        for event in pool.run([_DESCRIBE]):
            if isinstance(event, Sent):
                facts, names = event.reply
                environment.update(facts)
            elif isinstance(event, Lost):
                raise UnfitDevice(f"{spec} could not be described: {event.reason}")
        for event in pool.run(names):
            if isinstance(event, Sent):
                yield event.reply
            elif isinstance(event, Lost):
                yield Probe(event.task, "error", "", event.reason)


class _Prober:
    def __init__(self, spec: DeviceSpec, options: ReplayOptions) -> None:
        self._spec, self._options = spec, options
        self._held = contextlib.ExitStack()

    def __enter__(self) -> "_Prober":
        from goldenstore.replay.kernels import operators_for
        from goldenstore.selftest.bench import Bench
        from goldenstore.selftest.probes import all_probes

        self._probes = all_probes()
        self._device = self._held.enter_context(DEVICES.load(self._spec.kind)(self._spec))
        self._bench = Bench(self._device, operators_for(self._spec, self._device, self._options), self._spec.soc)
        if not self._device.healthy():
            raise UnfitDevice(f"{self._spec} cannot add two small tensors")
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def greeting(self) -> None:
        return None

    def handle(self, name: str) -> Iterator[object]:
        if name == _DESCRIBE:
            yield self._device.environment(), list(self._probes)
            return
        try:
            holds, assumed, measured = self._probes[name](self._bench)
            yield Probe(name, "holds" if holds else "contradicted", assumed, measured)
        except Unsupported as lack:
            yield Probe(name, "skipped", "", str(lack))
        except Exception as error:  # The operator under test may raise anything.
            yield Probe(name, "error", "", describe_error(error))
        if not self._device.healthy():
            raise Retire
