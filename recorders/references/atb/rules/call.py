"""What an operation's rules make of a row: the call that ATB would accept, and the rules that the row broke."""

from dataclasses import dataclass, field
from typing import Any

from goldenstore.recorders.references.atb.rules.row import Declared, chip_of


@dataclass(frozen=True)
class Operand(Declared):
    """A tensor that satisfies its rule."""

    name: str = ""
    host: bool = False
    """The operation reads it on the host."""
    shared: bool = False
    """Every rank of a collective holds the same values."""
    legal: tuple[float, float] | None = None
    """The range outside which its values mean nothing, as with indices."""
    alias: str | None = None
    """For an output, the input that it overwrites."""


@dataclass(frozen=True)
class Breach:
    rule: str
    error: str
    """The stage and status with which ATB usually refuses this, such as `I:ERROR_INVALID_TENSOR_DIM`."""
    repair: str | None = None


@dataclass
class AcceptedCall:
    soc: str
    values: dict[str, Any] = field(default_factory=dict)
    """Each parameter by its dotted key, defaults filled in, and whatever the rules chose to `keep`."""
    inputs: dict[str, Operand] = field(default_factory=dict)
    outputs: dict[str, Operand] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    """The inputs that are written to without being outputs."""

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @property
    def chip(self) -> str:
        return chip_of(self.soc)

    @property
    def results(self) -> list[Operand]:
        """What a reference returns, in order."""
        return [*self.outputs.values(), *(self.inputs[name] for name in self.changed)]
