"""The results of running an operation's rules: the call that ATB would accept, and the rules that the row broke."""

from dataclasses import dataclass, field
from typing import Any

from goldenstore.recorders.references.atb.rules.row import Declared, chip_of


@dataclass(frozen=True)
class Operand(Declared):
    """An input or output whose dtype, format and shape satisfy the rules."""

    name: str = ""
    host: bool = False
    """The operation reads it on the host."""
    shared: bool = False
    """Every rank of a collective holds the same values."""
    legal: tuple[float, float] | None = None
    """The half-open range of meaningful values, such as valid indices. It overrides the row's range."""
    alias: str | None = None
    """For an in-place output, the name of the input that it overwrites."""


@dataclass(frozen=True)
class Breach:
    """A rule that a row broke. `rule` says in words what was required."""

    rule: str
    error: str
    """The stage and status with which ATB usually refuses this, such as `I:ERROR_INVALID_TENSOR_DIM`."""
    repair: str | None = None
    """A description of the change that corrects the row, or None if it may not be corrected."""


@dataclass
class AcceptedCall:
    """A call that satisfies an operation's rules. `call["headNum"]` reads a parameter."""

    soc: str
    values: dict[str, Any] = field(default_factory=dict)
    """Each parameter by its dotted key, with defaults filled in, and the values passed to `Rules.keep`."""
    inputs: dict[str, Operand] = field(default_factory=dict)
    outputs: dict[str, Operand] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    """The inputs that are written to without being outputs."""
    cann: str | None = None
    """The first CANN release whose ATB takes the call on this chip, or None if every release for the chip does."""

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @property
    def chip(self) -> str:
        return chip_of(self.soc)

    @property
    def results(self) -> list[Operand]:
        """The tensors that a reference returns, in order: the outputs, then the changed inputs."""
        return [*self.outputs.values(), *(self.inputs[name] for name in self.changed)]
