"""The statements that an operation's rules are made of.

An operation writes its rules once, and they serve three purposes. Each statement returns a value that satisfies it:

- To check a row, it returns the value that the row declares.
- To repair a row whose value is wrong, it records the breach and returns the nearest acceptable value.
- To generate a case, it takes a value from a `Drawing`.

So a later statement can always rely on what an earlier one returned.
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
    """The object `c` on which `Operation.rules` states an operation's parameters, inputs and outputs.

    The statements about parameters come from `ParameterRules`, and the shape patterns from `shapes`. `c.chip` is the
    SoC family as ATB sees it, for rules that differ between chips. `checking.walk` creates this object.

    Example:
        def rules(self, c: Rules) -> None:
            transposed = c.flag("transposeB", True)
            x = c.input("x", HALVES, [ANY, Size(multiple=16)])
            rows, k = x.shape
            weight = c.input("weight", x.dtype, [ANY, k] if transposed else [k, ANY])
            c.output("y", x.dtype, [rows, weight.shape[0 if transposed else 1]])
    """

    def __init__(self, row: Row, soc: str, repairs: Sequence[str] = (), drawing: Drawing | None = None) -> None:
        super().__init__(row, soc, drawing)
        self._row = row
        self._repairs = repairs
        self.stated: dict[int, Operand] = {}
        """The inputs so far, by position."""
        self._drawn_ranks: dict[int, int] = {}
        self.statuses()

    def statuses(self, rank: str = "TENSOR_DIM_NUM", size: str = "TENSOR_DIM") -> None:
        """Sets the statuses with which ATB refuses the tensors stated from here on. They differ between operations.

        Args:
            rank: The status for a wrong number of axes, without its prefix `ERROR_INVALID_`.
            size: The status for an axis of the wrong size, likewise.
        """
        self._rank_status, self._size_status = f"INVALID_{rank}", f"INVALID_{size}"

    def after_creation(self) -> None:
        """States that ATB checks the parameters that follow only when it infers shapes, not at creation."""
        self._stage = "I"

    def only_on(self, *chips: str, what: str = "this mode") -> None:
        """States that the mode being described runs only on `chips`. `what` names the mode in the message."""
        self.require(self.chip in chips, f"{what} does not run on {self.soc}", "INVALID_PARAM")

    def kernel_needs(self, holds: object, rule: str, status: str = "INVALID_PARAM") -> None:
        """States a limit that the operation does not check, but its kernel does.

        ATB meets such a limit only during set-up, when it looks for a kernel. The rules after this one are therefore
        still checked, because ATB would report a breach of any of them first.

        Args:
            holds: Whether the call is within the limit.
            rule: The limit in words, as the user will read it.
            status: `RT_FAIL` for a limit that the kernel checks as it infers its own shapes.
        """
        if not holds:
            self.breaches.append(Breach(rule, f"S:ERROR_{status}"))

    def kernel_only_on(self, *chips: str, what: str) -> None:
        """States that the operation takes the mode `what` on any chip, but that only `chips` have a kernel for it."""
        self.kernel_needs(self.chip in chips, f"{what} has no kernel for {self.soc}")

    def since(self, cann: str, on: str) -> None:
        """States that on the chip `on`, the mode being described came with this CANN release."""
        if self.chip == on:
            self.call.cann = cann

    def choose(
        self,
        options: Sequence[T],
        read: Callable[[Sequence[Declared]], T],
        draw: Sequence[T] = (),
        otherwise: T | None = None,
    ) -> T:
        """Returns a choice that no parameter states but the inputs imply, such as a layout.

        Args:
            options: The choices that ATB accepts.
            read: A function that works the choice out from all the inputs that the row declares.
            draw: The choices to use when generating cases. The default is `options`.
            otherwise: The choice to make if `read` misses an input or an axis, or returns none of the options. The
                default is the first option. The statements that follow then report the breach.

        Example:
            tiled = c.choose([False, True], lambda inputs: inputs[1].format == NZ)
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
        """Returns which of `options` is the rank of the input that is stated next, for rules that branch on it."""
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
        """States the next input tensor, and returns it with a definite dtype, shape and format.

        Args:
            name: The keyword under which the reference receives the tensor.
            dtype: The accepted dtype or dtypes. A repair takes the first. bfloat16 is left out on chips that lack it.
            shape: The pattern of accepted shapes, such as `[ANY, Size(multiple=16)]`.
            format: The accepted storage format or formats. A repair takes the first.
            index: The input's position, if it is stated early because an input before it depends on it.
            optional: Whether a row may leave the input out, by giving it the shape `0`.
            host: Whether the operation reads the values on the host.
            shared: Whether every rank of a collective must hold the same values.
            firm: Whether to refuse a wrong dtype, format or shape even if the operation allows repairs.
            legal: The half-open range of meaningful values. Data comes from it, whatever the row asks for.
            bounds: The DataGenRange of a generated row.
            fill: The DataGenType of a generated row.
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
        """States the next output tensor, and returns it.

        Args:
            name: The output's name in reports and in `call.outputs`.
            dtype: The output's dtype. Of several, ATB infers the first, and a row may declare another.
            shape: The exact shape that ATB infers.
            format: The storage format, or several as for `dtype`.
            inplace: The input whose memory this output overwrites.
            accepts: The other shapes that a row may declare, if ATB does not insist on the inferred one: a pattern,
                `"same size"` for any with as many elements, or `"anything"`.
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
            # Once anything has been repaired, the declared outputs may no longer fit, so they are repaired too.
            repairs = ("dtype", "format", "shape") if self.breaches else self._repairs
            inferred = self._fit(label, declared, dtypes, None if accepted else shape, formats, repairs)
        self._stage = "I"
        alias = inplace.name if inplace else None
        self.call.outputs[name] = Operand(inferred.dtype, tuple(shape), inferred.format, name=name, alias=alias)
        return self.call.outputs[name]

    def changes(self, *inputs: Operand) -> None:
        """States that the operation writes to these inputs, although they are not among its outputs."""
        self.call.changed += [tensor.name for tensor in inputs]

    def finish(self) -> None:
        """Checks the rules that all operations share, and completes `call`. `checking.walk` calls this last."""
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
        """Returns the tensor with an accepted dtype, format and shape, and records a breach for each that changed."""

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
