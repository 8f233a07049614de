"""The statements that an operation's rules are made of.

An operation's `rules` is a straight-line function, and each statement in it returns a value that satisfies it. With
a row, that is the declared value or, after noting the breach, the nearest good one: so one walk both checks and
repairs. With a `Drawing`, it is drawn: so the same walk generates.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from goldenstore.recorders.references.atb.rules import shapes
from goldenstore.recorders.references.atb.rules.call import Breach, Operand
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.parameters import ParameterRules
from goldenstore.recorders.references.atb.rules.row import A2, A5, BF16, ND, Declared, Row
from goldenstore.recorders.references.atb.rules.shapes import Shape

T = TypeVar("T")

MAX_INPUT_BYTES = 2**32 - 1
_BF16_CHIPS = (A2, A5)


class Rules(ParameterRules):
    def __init__(self, row: Row, soc: str, repairs: Sequence[str] = (), drawing: Drawing | None = None) -> None:
        super().__init__(row, soc, drawing)
        self._row = row
        self._repairs = repairs
        self.stated: dict[int, Operand] = {}
        """The inputs so far, by position."""
        self._drawn_ranks: dict[int, int] = {}
        self.statuses()

    def statuses(self, rank: str = "TENSOR_DIM_NUM", size: str = "TENSOR_DIM") -> None:
        """What ATB answers to a wrong rank or size in the tensors stated from here on. Operations differ."""
        self._rank_status, self._size_status = f"INVALID_{rank}", f"INVALID_{size}"

    def after_creation(self) -> None:
        """ATB does not look at the parameters stated from here on until it infers shapes."""
        self._stage = "I"

    def only_on(self, *chips: str, what: str = "this mode") -> None:
        self.require(self.chip in chips, f"{what} does not run on {self.soc}", "INVALID_PARAM")

    def choose(
        self,
        options: Sequence[T],
        read: Callable[[Sequence[Declared]], T],
        draw: Sequence[T] = (),
        otherwise: T | None = None,
    ) -> T:
        """A choice that the inputs imply, such as a layout. `read` takes it from all the declared inputs.

        If `read` misses an input or an axis, or finds none of the options, `otherwise` or the first
        option is taken, and the statements that follow report the breach.
        """
        if self._drawing is not None:
            return self._drawing.choice(draw or options)
        fallback = options[0] if otherwise is None else otherwise
        try:
            found = read([replace(t, dtype=t.built_dtype, format=t.built_format) for t in self._row.inputs])
        except (IndexError, ZeroDivisionError):
            return fallback
        return found if found in options else fallback

    def next_rank(self, *options: int) -> int:
        """The rank of the input that is stated next, for rules that branch on it."""
        slot = self._next_slot()
        if self._drawing is not None:
            return self._drawn_ranks.setdefault(slot, self._drawing.rank(options))
        return self.choose(options, lambda inputs: inputs[slot].rank)

    def input(
        self,
        name: str,
        dtype: str | Sequence[str],
        shape: Shape,
        format: str | Sequence[str] = ND,
        *,
        index: int | None = None,
        optional: bool = False,
        host: bool = False,
        shared: bool = False,
        firm: bool = False,
        legal: tuple[float, float] | None = None,
        bounds: tuple[float, float] | None = None,
        fill: str | None = None,
    ) -> Operand:
        """The next input or, with `index`, one that is stated early because others depend on it.

        An `optional` one may be left out by the shape `0`, and a `firm` one is never repaired. Data always comes from
        `legal`, a half-open range, when that is given. `bounds` and `fill` are what a generated row says under
        DataGenRange and DataGenType.
        """
        self._stage = "I"
        slot = self._next_slot() if index is None else index
        dtypes, formats = self._usable(name, dtype), _options(format)
        if (drawing := self._drawing) is not None:
            declared = Declared(
                drawing.preferred(dtypes, drawing.dtypes),
                (0,)
                if optional and drawing.random() < 0.25
                else shapes.draw(shape, drawing, self._drawn_ranks.get(slot)),
                drawing.preferred(formats, drawing.formats or [ND] * (drawing.random() < 0.5)),
                fill or drawing.choice(drawing.fills),
                legal or bounds or drawing.choice(drawing.bounds or [(-2.0, 2.0)]),
            )
        else:
            count = len(self._row.inputs)
            self.require(slot < count, f"input {slot} ({name}) is missing: InNum is {count}", "INVALID_IN_TENSOR_NUM")
            declared = self._row.inputs[slot]
        if optional and declared.numel == 0:
            fitted = replace(declared, dtype=dtypes[0], format=ND)
        else:
            fitted = self._fit(
                f"input {slot} ({name})", declared, dtypes, shape, formats, () if firm else self._repairs
            )
            self.require(fitted.numel, f"input {slot} ({name}) must not be empty", "INVALID_TENSOR_SIZE")
        self.stated[slot] = Operand(**vars(fitted), name=name, host=host, shared=shared, legal=legal)
        return self.stated[slot]

    def output(
        self,
        name: str,
        dtype: str | Sequence[str],
        shape: Sequence[int],
        format: str | Sequence[str] = ND,
        *,
        inplace: Operand | None = None,
        accepts: Shape | Literal["same size", "anything"] | None = None,
    ) -> Operand:
        """The next output. Of several dtypes or formats, the first is inferred and a row may declare another.

        `accepts` is for operations that do not hold the declared shape to the inferred one.
        """
        slot, label = len(self.call.outputs), f"output {len(self.call.outputs)} ({name})"
        self.require(len(shape) <= shapes.MAX_RANK, f"{label} would have more than {shapes.MAX_RANK} axes")
        self._stage = "S"
        dtypes, formats = self._usable(name, dtype), _options(format)
        inferred = Declared(dtypes[0], tuple(shape), formats[0])
        if self._row.outputs is not None and slot < len(self._row.outputs):
            declared = self._row.outputs[slot]
            if accepts == "anything" or (accepts == "same size" and declared.numel == inferred.numel):
                accepted = shapes.fits([shapes.Axes()], declared.shape)
            else:
                accepted = not isinstance(accepts, str | None) and shapes.fits(accepts, declared.shape)
            # Outputs follow their inputs through a repair.
            repairs = ("dtype", "format", "shape") if self.breaches else self._repairs
            inferred = self._fit(label, declared, dtypes, None if accepted else shape, formats, repairs)
        self._stage = "I"
        alias = inplace.name if inplace else None
        self.call.outputs[name] = Operand(inferred.dtype, tuple(shape), inferred.format, name=name, alias=alias)
        return self.call.outputs[name]

    def changes(self, *inputs: Operand) -> None:
        """Inputs that the operation writes to, and that are not among its outputs."""
        self.call.changed += [tensor.name for tensor in inputs]

    def finish(self) -> None:
        """The rules that all operations share."""
        self.call.inputs = {tensor.name: tensor for _, tensor in sorted(self.stated.items())}
        taken, given = len(self.stated), len(self._row.inputs)
        if self._drawing is None:
            self.require(taken == given, f"InNum must be {taken}, not {given}", "I:ERROR_INVALID_IN_TENSOR_NUM")
        if self._row.outputs is not None:
            made, declared = len(self.call.outputs), len(self._row.outputs)
            self.require(made == declared, f"OutNum must be {made}, not {declared}", "S:ERROR_INVALID_IN_TENSOR_NUM")
        volume = sum(tensor.nbytes for tensor in self.stated.values())
        self.require(volume <= MAX_INPUT_BYTES, "the inputs must total less than 4 GiB", "INVALID_TENSOR_SIZE")

    def _next_slot(self) -> int:
        return next(slot for slot in range(len(self.stated) + 1) if slot not in self.stated)

    def _usable(self, name: str, dtype: str | Sequence[str]) -> list[str]:
        dtypes = [option for option in _options(dtype) if option != BF16 or self.chip in _BF16_CHIPS]
        self.require(dtypes, f"{name} has no dtype that {self.soc} supports", "INVALID_TENSOR_DTYPE")
        return dtypes

    def _fit(
        self,
        label: str,
        declared: Declared,
        dtypes: Sequence[str],
        shape: Shape | None,
        formats: Sequence[str],
        repairs: Sequence[str],
    ) -> Declared:
        def breach(kind: str, wanted: str, found: object, good: object, status: str) -> None:
            repair = f"{label} {kind} {found} -> {good}" if kind in repairs else None
            rule = f"{label} must have {kind} {wanted}, not {found}"
            self.breaches.append(Breach(rule, f"{self._stage}:ERROR_{status}", repair))

        dtype, layout, sizes = declared.built_dtype, declared.built_format, declared.shape
        if dtype not in dtypes:
            lacking = dtype == BF16 and self.chip not in _BF16_CHIPS
            status = "INVALID_TENSOR_DTYPE" if lacking else "INVALID_TENSOR_INI_MATCH"
            breach("dtype", " or ".join(dtypes) + f" on {self.soc}" * lacking, declared.dtype, dtypes[0], status)
            dtype = dtypes[0]
        if layout not in formats:
            breach("format", " or ".join(formats), layout, formats[0], "INVALID_TENSOR_INI_MATCH")
            layout = formats[0]
        if shape is not None and not shapes.fits(shape, sizes):
            sizes = shapes.nearest(shape, sizes)
            status = self._size_status if len(sizes) == declared.rank else self._rank_status
            status = "INVALID_TENSOR_SIZE" if declared.numel == 0 else status
            if not shapes.fits(shape, sizes):
                self._refuse(f"{label} must have shape {shapes.describe(shape)}, not {list(declared.shape)}", status)
            breach("shape", shapes.describe(shape), list(declared.shape), list(sizes), status)
        if (dtype, layout, sizes) == (declared.dtype, declared.format, declared.shape):
            return declared
        return replace(declared, dtype=dtype, shape=sizes, format=layout)


def _options(one_or_several: str | Sequence[str]) -> Sequence[str]:
    return [one_or_several] if isinstance(one_or_several, str) else one_or_several
