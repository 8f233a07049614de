"""Uses a user's `golden.py`, written for TTK, as the reference of its operator's rows."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from goldenstore.errors import SourceError, Unsupported
from goldenstore.execution.tensors import dtype_name, torch_dtype
from goldenstore.execution.trees import leaves, mapped
from goldenstore.execution.user_code import load_module
from goldenstore.model.dtypes import is_floating
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.dry_run import trial_results
from goldenstore.recorders.drafting.operator_names import is_allowed
from goldenstore.recorders.drafting.seeding import seed_global_streams
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.cann.description import Call, Description, TensorSpec, flattened, tensors_in
from goldenstore.recorders.sources.cann.drafting import CallBuilder, calls_in, declared_places, finished
from goldenstore.recorders.sources.cann.drawing import draw
from goldenstore.recorders.sources.cann.mapping import Functions, mapped_call, with_stated_values
from goldenstore.recorders.sources.cann.table import Entry

_TABLES = ("__golden__", "__spec__")


class Script(NamedTuple):
    """What a script has for one operator: the reference, and perhaps a function that replaces the drawn inputs."""

    golden: Callable[..., Any]
    customise: Callable[..., Any] | None


def verify_scripts(files: Sequence[str]) -> None:
    for file in files:
        if not any(isinstance(getattr(load_module(file), table, None), dict) for table in _TABLES):
            raise SourceError(f"{file} has neither __golden__ nor __spec__, which name the operators that it is for")


def script_for(case: Description, files: Sequence[str]) -> Script | None:
    """The functions that the last file to name the case's operator has for it."""
    for file in reversed(files if case.kind != "atk" else ()):
        names = vars(load_module(file))
        # Unless the script sets `__spec__`, it holds Python's own record of the module.
        spec = names["__spec__"].get(case.operator) if isinstance(names["__spec__"], dict) else None
        golden = names.get("__golden__", {}).get(case.kind, {}).get(case.operator)
        customise = names.get("__input__", {}).get(case.kind, {}).get(case.operator)
        if spec:
            owner = names.get(spec) if isinstance(spec, str) else spec
            golden, customise = getattr(owner, "golden", golden), getattr(owner, "customize_inputs", customise)
        if spec or golden:
            golden, customise = (names.get(x, x) if isinstance(x, str) else x for x in (golden, customise))
            if not callable(golden) or not (customise is None or callable(customise)):
                raise SourceError(f"{file} names {case.operator}, but lacks the function that it gives for it")
            return Script(golden, customise)
    return None


class ScriptedCase:
    """Calls a script's functions with one row's arguments, as TTK does."""

    def __init__(self, case: Description, script: Script, seed: int) -> None:
        parameters = inspect.signature(script.golden).parameters.values()
        self._names = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]
        stated = dict(enumerate(self._names[: len(case.inputs)])) if case.kind == "kernel" else {}
        inputs = tuple(
            with_stated_values(x, case.attributes[stated[n]]) if x and stated.get(n) in case.attributes else x
            for n, x in enumerate(case.inputs)
        )
        self._case, self._script, self._seed = replace(case, inputs=inputs), script, seed
        self._attributes = {name: value for name, value in case.attributes.items() if name not in stated.values()}
        self.tensors = {spec.position: draw(spec, seed, case.id) for spec in tensors_in(inputs)}
        if script.customise:
            self._customise(script.customise)

    def data_of(self, spec: TensorSpec) -> torch.Tensor:
        """A tensor of the mapped call. Where the map draws its own indices, the script must be given those too."""
        own = next(x for x in tensors_in(self._case.inputs) if x.position == spec.position)
        if own.values != spec.values and not self._script.customise:
            self.tensors[spec.position] = draw(replace(spec, shape=own.shape), self._seed, self._case.id)
        return self.tensors[spec.position].reshape(spec.shape)

    def outputs(self, given: dict[str, torch.Tensor]) -> list[Any]:
        """The script's flattened outputs, with the `given` tensors in place of those drawn for their positions."""
        tensors = self.tensors | {key: tensor.reshape(self.tensors[key].shape) for key, tensor in given.items()}
        return flattened(self._call(self._script.golden, tensors))

    def _customise(self, function: Callable[..., Any]) -> None:
        seed_global_streams(self._seed, self._case.id)
        ranges = [
            (getattr(x.values, "low", None), getattr(x.values, "high", None)) for x in tensors_in(self._case.inputs)
        ]
        arguments = self._arguments(self.tensors)
        returned = self._call(function, self.tensors, arguments, input_ranges=ranges)
        # A function that returns nothing has written to its arguments.
        for spec, data in zip(
            flattened(self._case.inputs), flattened(arguments if returned is None else returned), strict=False
        ):
            if spec is not None and data is not None:
                self.tensors[spec.position] = _as_torch(data).to(torch_dtype(spec.dtype)).reshape(spec.shape)

    def _arguments(self, tensors: dict[str, torch.Tensor]) -> list[Any]:
        """Copies of the inputs, since scripts write to them: arrays for a kernel, and otherwise tensors."""

        def argument(spec: Any) -> Any:
            if spec is None:
                return None
            tensor = tensors[spec.position].detach().clone()
            if self._case.kind != "kernel":
                return tensor
            numpy_lacks = tensor.dtype == torch.bfloat16 or dtype_name(tensor.dtype).startswith("float8")
            return (tensor.float() if numpy_lacks else tensor).numpy()

        return list(mapped(self._case.inputs, argument))

    def _call(
        self,
        function: Callable[..., Any],
        tensors: dict[str, torch.Tensor],
        arguments: list[Any] | None = None,
        **more: Any,
    ) -> Any:
        case, arguments = self._case, arguments or self._arguments(tensors)
        facts: dict[str, Any] = {"testcase_name": case.id.rpartition("/")[2], **more}
        facts["short_soc_version"] = facts["full_soc_version"] = case.soc[0] if case.soc else ""
        wide = widened_dtype(case, tensors)
        for side, specs in (("input", case.inputs), ("output", case.outputs)):
            facts[f"{side}_dtypes"] = mapped(specs, lambda x: x and _numpy_dtype(x.dtype, wide))
            facts[f"{side}_ori_shapes"] = facts[f"{side}_shapes"] = mapped(specs, lambda x: x and x.shape)
            facts[f"{side}_ori_formats"] = facts[f"{side}_formats"] = mapped(specs, lambda x: x and x.format)
        parameters = inspect.signature(function).parameters
        keywords = {**facts, **self._attributes}
        if case.kind == "aclnn":  # Its function also takes the outputs, and takes tensors between the attributes.
            outs = [x and torch.zeros(x.shape, dtype=torch_dtype(_numpy_dtype(x.dtype, wide))) for x in case.outputs]
            free = [name for name in self._names if name not in self._attributes]
            keywords, arguments = keywords | dict(zip(free, [*arguments, *outs], strict=False)), []
        if not any(x.kind is x.VAR_KEYWORD for x in parameters.values()):
            keywords = {name: value for name, value in keywords.items() if name in parameters}
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)


def widened_dtype(case: Description, tensors: dict[str, torch.Tensor]) -> str | None:
    """The wider floating dtype in which calibration has given the inputs, if it has."""
    changed = (
        tensors[x.position].dtype for x in tensors_in(case.inputs) if tensors[x.position].dtype != torch_dtype(x.dtype)
    )
    return next((dtype_name(dtype) for dtype in changed if dtype.is_floating_point), None)


def _numpy_dtype(dtype: str, wide: str | None) -> str:
    if "float" not in dtype:
        return dtype
    return wide or (dtype if dtype in ("float16", "float64") else "float32")


def _as_torch(data: Any) -> torch.Tensor:
    if isinstance(data, torch.Tensor):
        return data
    if getattr(data, "dtype", np.dtype(float)).kind == "V":  # One of ml_dtypes' types, which torch cannot take.
        data = data.astype(np.float32)
    return torch.from_numpy(np.asanyarray(data).copy())


def draft_with_script(case: Description, entry: Entry | None, script: Script, seed: int) -> Draft:
    """The draft of a case whose expected values come from the script.

    An operator that the map lacks becomes the call `cann.NAME(*inputs, **attributes)`, which `--kernel` can supply.
    """
    scripted = ScriptedCase(case, script, seed)
    functions = Functions(scripted.data_of)
    if entry or case.own_call:
        call = mapped_call(case, entry, functions)
    else:
        call = Call(
            f"cann.{case.operator}", case.inputs, {k: v for k, v in case.attributes.items() if k.isidentifier()}
        )
    if calls_in(call) != [call]:
        raise Unsupported(f"a script can stand for one call, and the map makes several of {case.operator}")
    builder = CallBuilder(functions)
    builder.add(call)
    forms = list(_result_forms(case, call, builder))
    specs = leaves([call.args, dict(call.kwargs)])

    def reference(*args: Any, **kwargs: Any) -> Any:
        pairs = zip(specs, leaves([args, kwargs]), strict=False)
        given = {spec.position: tensor for spec, tensor in pairs if isinstance(spec, TensorSpec)}
        outputs, wide = scripted.outputs(given), widened_dtype(case, scripted.tensors | given)
        if len(outputs) <= max(place for place, _ in forms):
            raise Unsupported(f"the script gives {len(outputs)} outputs, and the call has more")
        results = [
            _as_torch(outputs[place])
            .to(torch_dtype(wide if wide and is_floating(x.dtype) else x.dtype))
            .reshape(x.shape)
            for place, x in forms
        ]
        return results[0] if len(results) == 1 and "_foreach_" not in call.op else tuple(results)

    is_equivalent = bool(entry and entry.is_equivalent)
    return finished(case, call, builder, functions, [place for place, _ in forms], is_equivalent, {call.op: reference})


def _result_forms(case: Description, call: Call, builder: CallBuilder) -> Iterator[tuple[int, TensorSpec]]:
    """For each result of the call, which of the script's outputs it is, and the dtype and shape that it must have."""
    if call.op.endswith("_"):
        raise Unsupported(f"a script cannot stand for {call.op}, which writes to its input")
    if call.op in all_references() or (is_allowed(call.op) and call.op.startswith("torch.") and _is_torchs(call.op)):
        results = [x for x in trial_results(builder) if isinstance(x, torch.Tensor)]
        forms = [TensorSpec("", dtype_name(x.dtype), tuple(x.shape)) for x in results]
        found = list(zip(declared_places(case, results), forms, strict=True))
    else:
        found = [(place, output) for place, output in enumerate(case.outputs) if output]
    if not found:
        raise Unsupported("the row declares no output whose dtype and shape the script's results could be given")
    yield from found


def _is_torchs(op: str) -> bool:
    return not op.startswith("torch.ops.") or op.startswith("torch.ops.aten.")
