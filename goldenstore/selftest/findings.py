"""What a self-test found, and the file that holds it, which is meant to be sent to other people."""

import io
import os
import platform
import re
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

import goldenstore
from goldenstore.files.private_paths import without_folders
from goldenstore.model.result import Report, Result
from goldenstore.replay.doctor import HostCheck
from goldenstore.reports.json_report import dump_json

# Only these fields, and a result's notes, hold text that the host wrote, such as an error's message. All others are
# golden's own words, numbers and versions.
_HOSTS_TEXT = frozenset({"detail", "measured", "reason", "headline", "raised", "traceback", "stopped_by"})


class Probe(msgspec.Struct):
    """One assumption about the device's arithmetic, and what the device did when it was tried."""

    name: str
    """Such as `subnormals/exp/float16`."""
    status: Literal["holds", "contradicted", "skipped", "error"]
    assumed: str
    """Empty for a probe that was skipped or ended in an error."""
    measured: str
    """What the device did, or why the probe could not be run."""


@dataclass
class Findings:
    """Filled in as the self-test goes on, so that one which is cut short still has something to send."""

    checks: list[HostCheck] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    report: Report = field(default_factory=lambda: Report("replay", []))

    def probes_with(self, status: str) -> list[Probe]:
        return [probe for probe in self.probes if probe.status == status]

    def to_send(self) -> dict[str, Any]:
        """The JSON report of a replay, with the checks and probes ahead of its cases, and without private names."""
        written = io.BytesIO()
        dump_json(_anonymous_copy(self.report), written)
        return {
            "golden": goldenstore.__version__,
            "contradicted": [probe.name for probe in self.probes_with("contradicted")],
            "checks": [_anonymous_copy(check) for check in self.checks],
            "probes": [_anonymous_copy(probe) for probe in self.probes],
            **msgspec.json.decode(written.getvalue()),
            "written_by": "selftest",
        }


def _anonymous_copy(record: Any) -> Any:
    """A copy of a check, probe, result or report whose texts name no folder, host or user."""
    texts = _HOSTS_TEXT.intersection(record.__struct_fields__)
    changed: dict[str, Any] = {name: _anonymous(getattr(record, name)) for name in texts}
    if isinstance(record, Report):
        changed["cases"] = [_anonymous_copy(result) for result in record.cases]
    if isinstance(record, Result):
        changed["notes"] = {topic: _anonymous(note) for topic, note in record.notes.items()}
    return msgspec.structs.replace(record, **changed)


def _anonymous(text: str) -> str:
    host = platform.node()
    users = [os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")]
    # `root` is nobody's name, and is a word of golden's own messages, as in "root mean square".
    names = {**dict.fromkeys(set(users) - {"root"}, "USER"), host: "HOST", host.partition(".")[0]: "HOST"}
    # A file name in another encoding arrives as lone surrogates, which JSON cannot hold.
    text = without_folders(text.encode(errors="replace").decode())
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"\b{re.escape(name)}\b", names[name], text)
    return text
