"""Assembles `repro.py`, and writes it to a folder with the files that it needs."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import torch

from goldenstore.errors import Unsupported, UsageError
from goldenstore.execution.npu_options import OPTIONS, needs_internal_formats, option_text, pinned_settings
from goldenstore.execution.user_code import split_target
from goldenstore.files.private_paths import without_folders
from goldenstore.model.case import Case, Program, Recording
from goldenstore.model.dtypes import tensor_bytes
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.model.settings import canonical_settings
from goldenstore.recorders.references import all_references
from goldenstore.replay.devices import DeviceSpec, parse_devices
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.watching.allocations import ALLOCATED
from goldenstore.replay.watching.rehearsed_cases import may_rehearse
from goldenstore.triage.repro import script_functions
from goldenstore.triage.repro.calls import input_lines, memory_name, step_lines
from goldenstore.triage.repro.data_file import data_file, script_standard
from goldenstore.triage.repro.folder import fill_folder
from goldenstore.triage.repro.judge_archive import ENTRY, WATCH, judge_archive, renamed
from goldenstore.triage.repro.kernel_files import KernelFiles

_TEMPLATE = '''\
#!/usr/bin/env python3
"""Shows one fault. Exits 0 once it is mended, or 2 if the case is then too loose to tell.

Usage: python repro.py [DEVICE] [FOLDER ...]
A kernel is loaded from the first FOLDER that has its file, and otherwise from the copy in kernels/.
The verdict comes from judge.zip, which holds the Python source of golden's own judge.
"""

{header}

from __future__ import annotations

{imports}

DEVICE = {device!r}
KERNEL_FILES = {kernel_files!r}
HERE = Path(__file__).resolve().parent

sys.path.append(str(HERE / "judge.zip"))
from {judge} import leaves, outcome{watch}


def run(data, device, originals):
    """Makes the call, and returns what is wrong, and why a pass would be inconclusive."""
{body}


{functions}

if __name__ == "__main__":
    device, originals = read_command_line(sys.argv[1:], DEVICE, KERNEL_FILES)
    data = torch.load(HERE / "data.pt", weights_only=True)
    for _ in range({repeat}):
        wrong, doubt = run(data, device, originals)
        if wrong:
            sys.exit("\\n".join(["FAILED", *wrong]))
    if doubt:
        print("INCONCLUSIVE", doubt, sep="\\n")
        sys.exit(2)
    print("PASSED")
'''


def write_repro(
    folder: Path,
    recording: Recording,
    options: ReplayOptions,
    result: Result | None,
    environment: Mapping[str, str],
    force: bool = False,
) -> None:
    """Writes a reproduction of one case, without running it.

    Args:
        folder: Where the files go.
        recording: The case. One with several ranks raises `UsageError`.
        options: The device, kernels and standard that replay was given.
        result: What a replay on the device gave, or None if this host lacks the device.
        environment: The versions and the chip that the replay saw.
        force: Whether to replace files that someone has edited.
    """
    case = recording.case
    if len(case.programs) > 1:
        raise UsageError(f"{case.id} has {len(case.programs)} ranks, and a script runs one; send the bundle instead")
    spec = parse_devices(options.device, options.device_defaults)[0]
    if spec.kind not in ("npu", "cuda", "cpu"):
        raise UsageError(f"--device {spec}: a script needs only torch, so it can use npu, cuda or cpu")
    data: dict[str, torch.Tensor] = {}
    files = KernelFiles()
    try:
        body = list(_body(recording, options, spec, result, environment, data, files))
    except Unsupported as error:
        raise UsageError(f"{case.id} cannot be made into a script here: {error}") from error
    functions = "\n\n".join(_needed_functions("\n".join([_TEMPLATE, *body])))
    script = _TEMPLATE.format(
        header="\n".join(_header(recording, options, result, environment)),
        judge=renamed(ENTRY),
        watch=f"\nfrom {renamed(WATCH)} import Watch, watched" if options.kernels and not options.compile else "",
        imports="\n".join(_imports(functions, spec)),
        device=str(DeviceSpec(spec.kind, "0" if spec.place == "all" else spec.place)),
        kernel_files=files.loaded,
        body=textwrap.indent("\n".join(body), "    "),
        functions=functions,
        repeat=options.repeat,
    )
    saved = data_file(recording, data, options.judging, result, environment)
    fill_folder(folder, script, saved, judge_archive(), files.copies, force)


def _imports(functions: str, spec: DeviceSpec) -> list[str]:
    modules = [name for name in ("importlib.util", "re") if re.search(rf"\b{name}\.", functions)]
    if spec.kind == "npu":
        of_torch = ["import torch", "import torch_npu"]
    else:  # Where torch_npu is installed without CANN, its autoload breaks `import torch`.
        modules.append("os")
        of_torch = ["os.environ.setdefault('TORCH_DEVICE_BACKEND_AUTOLOAD', '0')", "import torch"]
    return [*(f"import {name}" for name in sorted([*modules, "sys"])), "from pathlib import Path", "", *of_torch]


def _failure(case: Case, result: Result | None) -> str:
    """The reason from this host's replay, or else the one that was saved with the case."""
    return result.reason if result and result.status in BAD_STATUSES else case.notes.get("failure", "")


def _header(
    recording: Recording, options: ReplayOptions, result: Result | None, environment: Mapping[str, str]
) -> Iterator[str]:
    case = recording.case
    failure = _failure(case, result)
    asked, standard = options.judging.names[0], script_standard(options.judging)
    instead = "" if standard == asked else f" in the place of the plug-in {asked}"
    facts = {
        "Case": case.id,
        "Operator": case.op,
        "Inputs": "; ".join(case.programs[0].describe_inputs()),
        "Failure": failure and without_folders(failure),
        "Seen with": result and ", ".join(f"{name} {without_folders(value)}" for name, value in environment.items()),
        "Expected": f"values computed on the CPU, judged by the standard {standard}{instead}",
    }
    for label, text in facts.items():
        # `repr` escapes line breaks, so text from the bundle cannot end the comment.
        if text:
            yield textwrap.fill(
                repr(text)[1:-1], 120, initial_indent=f"# {label + ':':11}", subsequent_indent=f"{'#':13}"
            )


def _body(
    recording: Recording,
    options: ReplayOptions,
    spec: DeviceSpec,
    result: Result | None,
    environment: Mapping[str, str],
    data: dict[str, torch.Tensor],
    files: KernelFiles,
) -> Iterator[str]:
    case, blobs = recording
    (program,) = case.programs
    if spec.kind == "npu":
        yield "torch.npu.set_device(device)"
        yield from _npu_settings(recording, spec, environment.get("soc"))
    elif spec.kind == "cuda" and not spec.defaults:
        yield "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False"
    yield from map(files.importing, options.imports)
    kernels = {}
    for number, (op, target) in enumerate(options.kernels.items()):
        location, function = split_target(target)
        kernels[op] = f"kernel_{number}"
        kernel = f"{files.importing(location)}.{function}"
        yield f"kernel_{number} = {kernel if options.compile else f'watched({kernel})'}  # In the place of {op!r}"
    yield from input_lines(program, blobs, data, spec.kind == "npu")

    vouched = set(all_references()) if spec.kind == "npu" else set()
    # A replay that got as far as running has found every operator. On the CPU that says nothing of torch_npu's, for
    # which it runs references.
    if result and result.status != "skipped" and (result.status != "error" or result.traceback):
        vouched |= {step.op for step in program.steps if spec.kind == "npu" or step.op.startswith("torch.ops.")}
    steps = list(step_lines(program, kernels, vouched, bool(options.compile)))
    if options.compile_backend == "torchair":
        yield from ["import torchair", "backend = torchair.get_npu_backend(compiler_config=torchair.CompilerConfig())"]
    elif options.compile:
        yield f"backend = {options.compile_backend!r}"
    elif kernels:
        guards = ALLOCATED in _failure(case, result)
        rehearses = may_rehearse(case, program, lambda step: not kernels.keys().isdisjoint(step.op_names()))
        yield "# As in a replay, `empty` gives the kernel NaN bits. `guards` finds writes outside its own tensors."
        yield "# `rehearses` first calls it on other data, to find a stale cache or a fault of its first call."
        yield f"watch = Watch(guards={guards}, rehearses={rehearses})"
        steps = ["with watch.kept():", *_indented(steps)]
        steps += ["if fault := watch.allocations.overrun() or watch.first_call_fault:", "    return [fault], ''"]
    if spec.kind != "cpu":
        steps.append(f"torch.{spec.kind}.synchronize()")

    yield from _judged_steps(program, steps)


def _judged_steps(program: Program, steps: list[str]) -> Iterator[str]:
    """The lines that run the steps, and then hand their outcome to the judge."""
    inputs = ", ".join(f"input_{number}" for number in range(len(program.views)))
    buffers = ", ".join(memory_name(program, number) for number in range(len(program.buffers)))
    judge = f"return outcome(data, inputs=[{inputs}], buffers=[{buffers}]"
    if program.raises:
        yield from ["", "try:", *_indented(steps), "except Exception as error:", f"    {judge}, error=error)"]
    else:
        sizes = [tensor_bytes(value.dtype, value.expected.shape) for value in program.values()]
        yield from [f"dirty_free_memory({sizes}, device)", "", *steps, ""]
    results = ", ".join(f"result_{number}" for number in range(len(program.steps)))
    yield f"{judge}, results=[{results}])"


def _npu_settings(recording: Recording, spec: DeviceSpec, family: str | None) -> Iterator[str]:
    """The lines that set the same precision and format options as replay does."""
    case = recording.case
    settings = {} if spec.defaults else pinned_settings(family)
    if needs_internal_formats(case, family):
        settings["allow_internal_format"] = True
    try:
        settings |= canonical_settings(case.settings)
    except ValueError as error:
        raise Unsupported(str(error)) from error
    for name, value in settings.items():
        if name == "deterministic":
            yield f"torch.use_deterministic_algorithms({value!r})"
        elif name == "jit_compile":
            yield f"torch.npu.set_compile_mode(jit_compile={value!r})"
        elif name in OPTIONS and value != "":
            yield f"torch.npu.set_option({ {OPTIONS[name]: option_text(name, value)}!r})"


def _needed_functions(body: str) -> list[str]:
    """The source of each function in `script_functions.py` that the body calls, directly or not."""
    sources = {
        name: inspect.getsource(item)
        for name, item in vars(script_functions).items()
        if getattr(item, "__module__", None) == script_functions.__name__
    }
    needed: set[str] = set()
    while more := {name for name in sources.keys() - needed if re.search(rf"(?<![\w.]){name}\(", body)}:
        needed |= more
        body = "".join(sources[name] for name in more)
    return [source for name, source in sources.items() if name in needed]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]
