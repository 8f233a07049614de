"""A real Ray cluster on loopback: a head without CPUs, and two nodes that do the work."""

import functools
import json
import os
import signal
import socket
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from goldenstore.bundle import Bundle
from goldenstore.cluster.connection import LOOPBACK_VARIABLES, without_api_server
from goldenstore.cluster.replay_node import _assigned_cards
from goldenstore.cluster.tasks import _entry
from goldenstore.recorders.pipeline.journal import Journal
from goldenstore.recorders.references.atb.rules.cells import with_cells
from goldenstore.recorders.sources.atb.casefile import write_rows
from tests.recorders.references.atb.rows import record_row, written_row
from tests.support import ROOT, golden, golden_process, record_suite, write, write_bundle

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="needs the ray extra")

SUITE = """
    op: torch.mm
    cases:
      - name: product
        matrix: {k: [1, 2, 3, 4, 5, 6, 7, 8]}
        args: [{shape: [3, $k], dtype: float32, normal: [0, 1]}, {shape: [$k, 4], dtype: float32, normal: [0, 1]}]
"""

# Says which node it is on and which copy of the file it is, and stalls while a file named after that node exists.
WITNESS = """
    import os, pathlib, time

    def witness():
        folder, node = pathlib.Path(os.environ["WITNESS_FOLDER"]), os.environ.get("WITNESS_NODE", "driver")
        (folder / f"{node}.seen").write_text(__file__)
        while (folder / f"{node}.stall").exists():
            time.sleep(0.1)
"""

KERNEL = """
    import os, signal, time, torch
    from witness import witness

    def right(a, b):
        witness()
        return torch.mm(a, b)

    def faulty(a, b):
        if a.shape[1] == 7:
            os._exit(9)
        return right(a, b) + (a.shape[1] in (2, 5))

    def kills_rays_worker(a, b):
        if a.shape[1] == 2:
            os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(0.05)
        return torch.mm(a, b)

    def stalls_at_the_last(a, b):
        with open(os.path.join(os.environ["WITNESS_FOLDER"], "calls"), "a") as calls:
            calls.write(str(a.shape[1]))
        return right(a, b) if a.shape[1] == 8 else torch.mm(a, b)
"""

# Makes the device fail its health check on the nodes that have a file named after them.
AILING = """
    import os, pathlib
    from goldenstore.replay.devices.cpu import CpuDevice

    mark = pathlib.Path(os.environ["WITNESS_FOLDER"], os.environ["WITNESS_NODE"] + ".ails")
    if mark.exists():
        with mark.open("a") as starts:
            starts.write("x")
        CpuDevice.healthy = lambda self: False
"""

ROWS = [
    written_row("Softmax", {"axes": [1]}, ("float16", [2, 16])),
    written_row("AllReduce", {"rank": 0, "rankSize": 2}, ("float32", [5])),
]


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Nodes:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.address = cluster, folder, cluster.address

    def add(self, name, **resources):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("WITNESS_NODE", name)
            return self.cluster.add_node(num_cpus=1, resources={"TPU": 0, **resources})

    def lose_one_during(self, name, *words, cwd):
        """Runs a command, and kills a node while it is inside a case."""
        (self.folder / f"{name}.stall").touch()
        (self.folder / "steady.stall").touch()
        node = self.add(name)
        process = golden_process(*words, "--ray", self.address, cwd=cwd)
        try:
            wait_for((self.folder / f"{name}.seen").exists, process)
            self.cluster.remove_node(node, allow_graceful=False)
            (self.folder / "steady.stall").unlink()
            output, _ = process.communicate(timeout=400)
        finally:
            process.kill()
        assert not (self.folder / f"{name}.seen").read_text().startswith(str(cwd)), "the node ran the driver's file"
        return process.returncode, output


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, pytest.MonkeyPatch.context() as patch:
        variables = {"RAY_TMPDIR": short, "TMPDIR": short, "WITNESS_FOLDER": folder, "PYTHONPATH": ROOT}
        for name, value in {**LOOPBACK_VARIABLES, **variables}.items():
            patch.setenv(name, str(value))
        from ray.cluster_utils import Cluster

        cluster = Cluster(enable_token_auth=False)
        try:
            with without_api_server():
                quick = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 1000}
                cluster.add_node(num_cpus=0, resources={"TPU": 0}, include_dashboard=False, _system_config=quick)
            assert cluster.address.startswith("127.0.0.1:")
            nodes = Nodes(cluster, folder)
            nodes.add("steady", NPU=2)
            yield nodes
        finally:
            cluster.shutdown()


@pytest.fixture
def work(tmp_path):
    write(tmp_path / "witness.py", WITNESS)
    write(tmp_path / "kernel.py", KERNEL)
    write_bundle(tmp_path / "cases.h5", record_suite(SUITE))
    return tmp_path


def run(*words, cwd):
    process = golden_process(*words, cwd=cwd)
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    return process.returncode, " ".join(output.split())


def cases(path):
    """Without what depends on when and where a case ran."""
    found = json.loads(path.read_text())["cases"]
    for case in found:
        case.pop("seconds", None)
        case["notes"] = {key: note for key, note in case.get("notes", {}).items() if key != "device"}
    return found


def entries(path):
    with Bundle(path) as bundle:
        return list(bundle.entries())


def test_a_replay_that_loses_a_node_equals_a_local_one(nodes, work):
    write(work / "waivers.yaml", "waivers: [{case: 'k=5', reason: known}]")
    words = ["replay", "cases.h5", "--device", "cpu", "--kernel", "torch.mm=kernel.py:faulty"]
    words += ["--waivers", "waivers.yaml"]
    status, output = nodes.lose_one_during("first", *words, "--json", "ray.json", "--save-failures", "ray.h5", cwd=work)
    assert status == 1, output
    run(*words, "--json", "here.json", "--save-failures", "here.h5", cwd=work)
    statuses = [case["status"] for case in cases(work / "ray.json")]
    assert statuses == ["passed", "failed", "passed", "passed", "waived", "passed", "crashed", "passed"]
    assert cases(work / "ray.json") == cases(work / "here.json")
    assert entries(work / "ray.h5") == entries(work / "here.h5")


def test_a_recording_that_loses_a_node_equals_a_local_one(nodes, work):
    write(work / "own.yaml", SUITE.replace(", 4, 5, 6, 7, 8", "") + "    reference: kernel.py:right\n")
    status, output = nodes.lose_one_during("second", "record", "own.yaml", "-o", "ray.h5", cwd=work)
    assert status == 0, output
    run("record", "own.yaml", "-o", "here.h5", cwd=work)
    assert len(entries(work / "ray.h5")) == 3
    assert (work / "ray.h5").read_bytes() == (work / "here.h5").read_bytes()


def test_a_case_that_ray_gives_up_crashes_alone(nodes, work):
    words = ["replay", "cases.h5", "--device", "cpu", "--kernel", "torch.mm=kernel.py:kills_rays_worker"]
    parcels = functools.partial(Path(os.environ["TMPDIR"]).glob, "golden-*/*.h5")
    of_other_tests = set(parcels())
    status, output = run(*words, "--ray", nodes.address, "--json", "ray.json", cwd=work)
    assert status == 1 and "with the device busy for" in output, output
    found = cases(work / "ray.json")
    assert [case["status"] for case in found] == ["passed", "crashed", *["passed"] * 6]
    assert found[1]["reason"].startswith("Ray gave up its task")
    report = json.loads((work / "ray.json").read_text())
    assert 7 * 0.05 / report["seconds"] - 1e-4 <= report["device_busy"] < 0.5
    deadline = time.monotonic() + 30
    while left := set(parcels()) - of_other_tests:
        assert time.monotonic() < deadline, f"the killed workers left {left}"
        time.sleep(0.1)


def test_an_unfit_device_is_retired_until_the_command_ends(nodes, work):
    write(work / "ailing.py", AILING)
    words = ["replay", "cases.h5", "--device", "cpu", "--import", "ailing.py", "--ray", nodes.address]
    ailing, steady = nodes.folder / "ailing.ails", nodes.folder / "steady.ails"
    ailing.touch()
    node = nodes.add("ailing")
    try:
        status, output = run(*words, "--json", "ray.json", cwd=work)
        assert status == 0 and [case["status"] for case in cases(work / "ray.json")] == ["passed"] * 8, output
        assert "cannot add two small tensors" in json.loads((work / "ray.json").read_text())["environment"]["retired"]
        assert ailing.read_text() == "xx"
        steady.touch()
        status, output = run(*words, cwd=work)
        assert status == 2 and "no sound CPU left" in output, output
        assert (ailing.read_text(), steady.read_text()) == ("xxxx", "xx")
    finally:
        steady.unlink(missing_ok=True)
        nodes.cluster.remove_node(node)


def test_an_interrupted_recording_resumes(nodes, work):
    write(work / "own.yaml", SUITE + "    reference: kernel.py:stalls_at_the_last\n")
    write(work / "stock.yaml", SUITE)
    words = ["record", "stock.yaml", "own.yaml", "-o", "ray.h5", "--ray", nodes.address]
    stall, calls = nodes.folder / "steady.stall", nodes.folder / "calls"
    stall.touch()
    # A shell that runs the tests in the background hands Ctrl-C down as ignored.
    process = golden_process(*words, cwd=work, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_for(
            lambda: Journal(work / "ray.h5", True).finished_plans() and calls.exists() and "8" in calls.read_text(),
            process,
        )
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    finally:
        process.kill()
        stall.unlink()
    assert process.returncode != 0 and not (work / "ray.h5").exists()
    calls.unlink()
    status, output = run(*words, "--resume", "--json", "ray.json", cwd=work)
    assert status == 0, output
    # The cases that golden computed alone are kept, and those of the user's reference are all computed again.
    assert json.loads((work / "ray.json").read_text())["reused"] > 0 and len(set(calls.read_text())) == 8
    run("record", "stock.yaml", "own.yaml", "-o", "here.h5", cwd=work)
    assert (work / "ray.h5").read_bytes() == (work / "here.h5").read_bytes()


def test_atb_rows_and_opinfo_samples_are_recorded_on_nodes(nodes, work):
    write_rows(work / "rows.csv", map(with_cells, ROWS))
    words = ["record", "rows.csv", "opinfo:neg", "--dtype", "float32", "-o", "ray.h5"]
    status, output = run(*words, "--ray", nodes.address, cwd=work)
    assert status == 0, output
    ops = {entry.op for entry in entries(work / "ray.h5")}
    assert ops >= {"atb.SoftmaxOperation", "atb.AllReduceOperation", "torch.neg"}


def test_cards_are_asked_for_as_rays_resources(nodes, work):
    status, output = run("replay", "cases.h5", "--device", "cuda", "--ray", nodes.address, cwd=work)
    assert status == 2 and "no live node of the Ray cluster has the resource GPU" in output
    # The node claims two NPUs, so it gets the task, and then finds that it has none.
    status, output = run("replay", "cases.h5", "--ray", nodes.address, cwd=work)
    assert status == 2 and f"Ray node {socket.gethostname()}:" in output and "torch_npu" in output.replace("-", "_")


def test_local_starts_a_cluster_that_runs_cases_of_several_ranks_too(nodes, work):
    write_bundle(work / "cases.h5", map(record_row, ROWS))
    status, output = run("replay", "cases.h5", "--device", "cpu", "--ray", "local", "--json", "ray.json", cwd=work)
    assert status == 0, output
    assert [case["status"] for case in cases(work / "ray.json")] == ["passed"] * 2


def test_a_case_that_ray_kills_for_memory_is_not_run_for_ever(nodes, work, monkeypatch):
    tight = {"memory_usage_threshold": "0.001", "memory_monitor_refresh_ms": "50", "task_oom_retry_delay_base_ms": "10"}
    for name, value in tight.items():
        monkeypatch.setenv(f"RAY_{name}", value)
    status, output = run("replay", "cases.h5", "-k", "k=1", "--device", "cpu", "--ray", "local", cwd=work)
    assert status == 1 and "1 crashed" in output, output


def test_workers_see_their_tasks_cards_in_ascending_order(nodes, monkeypatch):
    assigned = SimpleNamespace(get_accelerator_ids=lambda: {"NPU": ["10", "2", "1"], "GPU": []})
    monkeypatch.setattr("ray.get_runtime_context", lambda: assigned)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0,1,2,10")
    assert _assigned_cards("NPU") == ["1", "2", "10"] and os.environ["ASCEND_RT_VISIBLE_DEVICES"] == "1,2,10"


def test_a_node_with_another_golden_refuses_before_it_unpickles():
    ((refusal, _),) = _entry("0.0.1")(b"no pickle")
    assert "install goldenstore==0.0.1 on every node" in refusal


def test_an_address_that_nothing_listens_at_is_refused(work):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = golden("replay", work / "cases.h5", "--ray", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert result.exit_code == 2 and "nothing answers there" in result.output
    assert "should be local, auto" in golden("replay", work / "cases.h5", "--ray", "no-port").output


def test_ray_client_is_refused(work, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:1")
    for address in ("ray://127.0.0.1:1", "auto"):
        result = golden("replay", work / "cases.h5", "--ray", address)
        assert result.exit_code == 2 and "Ray Client" in " ".join(result.output.split())
