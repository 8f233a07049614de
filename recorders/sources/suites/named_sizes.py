"""Puts numbers in the place of the named sizes in a case's arguments, and notes where each name was used.

A name comes from `dims`, or is a whole number of the matrix. `matrix` gives the arguments twice: with the matrix's
values filled in, and with its whole numbers left as `$name`. The two have the same structure, and are walked together.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from goldenstore.files.yaml_file import Section
from goldenstore.model.contract import Contract, Dim
from goldenstore.model.size_formulas import is_formula, names_in
from goldenstore.recorders.sources.suites.contract_keys import RULE_KEYS, formula_value
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec, is_out, is_tensor


class NamedSizes:
    """The named sizes of one combination of a case's matrix.

    Args:
        dims: The sizes that the case declares.
        matrix_sizes: The whole numbers of the matrix, by names such as `n` and `size.k`.
    """

    def __init__(self, dims: Mapping[str, Dim], matrix_sizes: Mapping[str, int]) -> None:
        self._dims = dims
        self._sizes = {**matrix_sizes, **{name: dim.size for name, dim in dims.items()}}
        self._shapes: dict[str, tuple[str | None, ...]] = {}
        self._integers: dict[str, str] = {}
        self._bounds: dict[str, str] = {}

    def resolved(self, value: Any, named: Any, position: str, section: Section, key: object) -> Any:
        """Returns the argument `value` with a number for each formula. `named` is the same with its names left in."""
        if isinstance(value, Section) and position != "kwargs" and is_tensor(value):
            return self._tensor(value, named, position)
        if isinstance(value, Section) and (position == "kwargs" or list(value) != ["draw"]):
            return _like(value, {k: self.resolved(value[k], named[k], f"{position}.{k}", value, k) for k in value})
        if isinstance(value, list):
            pairs = enumerate(zip(value, named, strict=True))
            return [self.resolved(item, own, f"{position}.{n}", section, key) for n, (item, own) in pairs]
        # Without a name from `dims`, a string such as `$m-$n` is text that the matrix has filled in.
        if _has_names(named) and (type(value) is int or self._dims.keys() & names_in(named)):
            self._integers[position] = named
            return formula_value(named, self._sizes, section, key)
        return value

    def resolved_outside_call(self, entry: Section, named: Any, key: str) -> Any:
        """Like `resolved`, for a key of the entry whose tensors are no arguments, and so no part of the contract."""
        return NamedSizes(self._dims, self._sizes).resolved(entry[key], named, key, entry, key)

    def contract(self, tensors: Sequence[TensorSpec]) -> Contract:
        """Returns the ties and index rules of the arguments that were resolved, which became `tensors`."""
        axes = [formula for shape in self._shapes.values() for formula in shape if formula]
        formulas = [*axes, *self._integers.values(), *self._bounds.values()]
        uses = Counter(name for formula in formulas for name in names_in(formula))
        of_tensors = {name for formula in (*axes, *self._bounds.values()) for name in names_in(formula)}

        def ties(formula: str) -> bool:
            """A matrix variable ties nothing if it is used once, or if it is no tensor's size."""
            name = formula.strip().removeprefix("$")
            return name in self._dims or name not in self._sizes or (uses[name] > 1 and name in of_tensors)

        shapes = {at: tuple(x if x and ties(x) else None for x in shape) for at, shape in self._shapes.items()}
        integers = {at: formula for at, formula in self._integers.items() if ties(formula)}
        rules = {
            tensor.position: replace(tensor.rule, bound=self._bounds.get(tensor.position, tensor.rule.bound))
            for tensor in tensors
            if tensor.rule
        }
        kept = [*(x for shape in shapes.values() for x in shape if x), *integers.values(), *self._bounds.values()]
        dims = {}
        for name in dict.fromkeys(name for formula in kept for name in names_in(formula)):
            size = self._sizes[name]
            dims[name] = self._dims.get(name) or (Dim(size) if name in of_tensors else Dim(size, size, size))
        return Contract(dims, {at: shape for at, shape in shapes.items() if any(shape)}, integers, rules)

    def _tensor(self, tensor: Section, named: Section, position: str) -> Section:
        changed = {}
        for key, value in tensor.items():
            word = str(key).lower()
            if word in ("shape", "strides", "offset"):
                parts, formulas = (value, named[key]) if isinstance(value, list) else ([value], [named[key]])
                numbers = [self._number(*pair, tensor, key) for pair in zip(parts, formulas, strict=True)]
                changed[key] = numbers if isinstance(value, list) else numbers[0]
                if word == "shape" and not is_out(position):  # The shape of an `out=` tensor follows the result's.
                    self._shapes[position] = tuple(x if _has_names(x) else None for x in formulas)
            elif word in RULE_KEYS and isinstance(value, Section):
                changed[key] = _like(value, {k: self._number(value[k], named[key][k], value, k) for k in value})
                for part, formula in named[key].items():
                    if str(part).lower() in ("below", "sum", "max") and _has_names(formula):
                        self._bounds[position] = formula
        return _like(tensor, {**tensor, **changed})

    def _number(self, value: Any, named: Any, section: Section, key: object) -> Any:
        is_written_with_names = isinstance(named, str) and "$" in named
        return formula_value(named, self._sizes, section, key) if is_written_with_names else value


def _has_names(written: Any) -> bool:
    return isinstance(written, str) and "$" in written and is_formula(written)


def _like(model: Section, content: Mapping[Any, Any]) -> Section:
    section = Section(model.file, model.line, model.lines)
    section.update(content)
    return section
