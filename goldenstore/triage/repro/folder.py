"""Puts a reproduction's files into their folder, without losing one that a person has edited."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from goldenstore.files.atomic import replacing
from goldenstore.outputs import NotOurs
from goldenstore.outputs.receipts import not_on_receipt, with_receipt

SCRIPT, DATA, JUDGE, KERNELS = "repro.py", "data.pt", "judge.zip", "kernels"


def require_unedited(folder: Path, companions: Iterable[str] = (DATA, JUDGE)) -> None:
    """Raises unless the script and the named files are absent, or are as `golden repro` left them."""
    if changed := not_on_receipt(folder / SCRIPT, companions):
        raise NotOurs(changed[0], "has been edited, or was not written by this release's `golden repro`")


def fill_folder(
    folder: Path, script: str, data: bytes, judge: bytes, kernels: Mapping[str, bytes], force: bool
) -> None:
    companions = {DATA: data, JUDGE: judge, **{f"{KERNELS}/{name}": content for name, content in kernels.items()}}
    if not force:
        require_unedited(folder, companions)
    outdated = _outdated_copies(folder, companions)
    for name, content in {**companions, SCRIPT: with_receipt(SCRIPT, script.encode(), companions)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
    for path in outdated:
        path.unlink()


def _outdated_copies(folder: Path, needed: Mapping[str, bytes]) -> list[Path]:
    """The unedited kernels of an earlier reproduction, which would otherwise be sent along with this one."""
    present = (path for path in (folder / KERNELS).rglob("*.py") if path.is_file() and path.stat().st_size)
    unneeded = {path.relative_to(folder).as_posix() for path in present} - needed.keys()
    not_ours = not_on_receipt(folder / SCRIPT, unneeded)
    return [folder / name for name in unneeded if folder / name not in not_ours]
