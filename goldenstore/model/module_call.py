"""What a case stores when it stands for one call of a `torch.nn.Module`, or for that call's backward pass.

Such a case cannot run by itself, because the module's code and weights belong to the user's program. Its program has
one step, `MODULE_OP`, and its values are what the module's own arithmetic must give. docs/explanation/modules.md
explains the three kinds of budget.
"""

from goldenstore.model.arguments import Model
from goldenstore.model.expectation import Budget, Exact, Stored

MODULE_OP = "golden.module"


class Crossing(Model):
    """A tensor that goes into a module or comes out of it."""

    name: str
    value: Stored
    """What it held in the recorded run. Replay puts this in the place of the port's own tensor."""
    whole: Budget | Exact | None = None
    """How far from `value` it may be if the module that makes it runs with none of its children substituted. For an
    input, that module is the caller."""
    drift: Budget | Exact | None = None
    """How far from `value` it may be if nothing is substituted from the outermost module's inputs on."""
    honest_drift: float | None = None
    """The relative RMS error that lies behind `drift`."""


class Weight(Model):
    """The fingerprint of a parameter or a buffer."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    digest: str
    """The xxh3-128 hash of its elements in row-major order."""
    is_buffer: bool = False
    channels: Stored | None = None
    """For a linear layer, float32 of shape [2, outputs]: the largest magnitude and the norm of each output's weights.
    The error of a quantised port follows from them."""


class ModuleCall(Model):
    path: str
    """As `named_modules` gives it."""
    step: int
    """How many outermost calls came before the one that this call belongs to."""
    number: int = 0
    """How many calls of this module came before it in the step."""
    caller: str | None = None
    """The `key` of the call that made this one. None for an outermost call."""
    inputs: tuple[Crossing, ...] = ()
    """For a backward pass, these are the gradients of the outputs, under the outputs' names."""
    outputs: tuple[Crossing, ...] = ()
    weights: tuple[Weight, ...] = ()
    choices: tuple[Stored, ...] = ()
    """The indices that each `topk` in the module's own code gave."""
    is_backward: bool = False
    gradient_rows: dict[str, tuple[int, ...]] = {}
    """For each large weight, the rows of its gradient that are judged."""

    @property
    def key(self) -> str:
        return call_key(self.path, self.number)


def call_key(path: str, number: int) -> str:
    """The name of a call within its step, such as `layers.0.relu#2` for that module's second call."""
    return (path or "(root)") + (f"#{number + 1}" if number else "")
