"""The native passes, built apart from Python: under the sanitisers with and without AVX2, and for aarch64."""

import io
import platform
import random
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.goldenstore.native.comparisons import assert_is_plain_tally, drawn_comparison
from tests.support import ROOT

NATIVE = ROOT / "goldenstore/native"
FLAGS = ["-std=c11", "-O3", "-fno-trapping-math", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror"]
SANITISED = ["gcc", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
BUILDS = {
    "sanitised": (SANITISED, []),
    "sanitised baseline": ([*SANITISED, "-DGOLDEN_BASELINE"], []),
    "baseline": (["gcc", "-DGOLDEN_BASELINE"], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"] * (platform.machine() != "aarch64")),
}


@pytest.fixture(scope="module", params=BUILDS)
def run(request, tmp_path_factory):
    """Gives the driver's reply to each call, which is None for one that it refuses."""
    (compiler, *options), emulator = BUILDS[request.param]
    if not all(map(shutil.which, [compiler, *emulator])):
        pytest.skip(f"needs {' and '.join([compiler, *emulator])}")
    driver = tmp_path_factory.mktemp("native") / "driver"
    sources = [NATIVE / "passes.c", Path(__file__).with_name("native_driver.c")]
    subprocess.run([compiler, *FLAGS, *options, f"-I{NATIVE}", *sources, "-o", driver], check=True)

    def replies(calls):
        done = subprocess.run([*emulator, driver], input=b"".join(calls), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert request.param != "aarch64" or done.stderr == b"NEON"
        output = io.BytesIO(done.stdout)
        lengths = (int.from_bytes(output.read(8), "little", signed=True) for _ in calls)
        return [None if length < 0 else output.read(length) for length in lengths]

    return replies


def packed(*fields):
    def one(field):
        if isinstance(field, tuple):
            return packed(*field)
        if isinstance(field, bytes):
            return one(len(field)) + field
        return struct.pack("<d", field) if isinstance(field, float) else struct.pack("<Q", field % 2**64)

    return b"".join(map(one, fields))


def tally_call(call):
    return b"t" + packed(*call._replace(skipped=0 if call.skipped is None else (1, call.skipped)))


def tally_of(reply):
    return *struct.unpack_from("<d3Q3d", reply), reply[56:]


def test_the_tally_is_the_plain_one(run):
    calls = list(map(drawn_comparison, range(2000, 2600)))
    for call, reply in zip(calls, run(list(map(tally_call, calls))), strict=True):
        assert_is_plain_tally(tally_of(reply), call)


def test_planes_are_joined_and_split(run):
    draw, calls, wanted = np.random.default_rng(0), [], []
    for width in [1, 2, 4, 8] * 25:
        count, spare = int(draw.integers(0, 1500)), int(draw.integers(0, 50))
        elements = draw.integers(0, 256, (count, width), np.uint8)
        planes = np.pad(elements.T, [(0, 0), (0, spare)])
        calls += [
            b"j" + packed(planes.tobytes(), elements.size, width),
            b"s" + packed(elements.tobytes(), planes.size, width),
        ]
        wanted += [elements.tobytes(), planes.tobytes()]
    assert run(calls) == wanted


def test_fuzzed_calls_are_refused_or_stay_inside_their_buffers(run):
    draw = random.Random(0)

    def spoiled(field):
        if isinstance(field, tuple):
            return tuple(map(spoiled, field))
        if field is None or isinstance(field, bool) or draw.random() > 0.1:
            return field
        if isinstance(field, bytes):
            return draw.randbytes(max(len(field) + draw.randint(-9, 2), 0))
        if isinstance(field, float):
            return draw.choice([0.0, -1.0, float("nan"), float("inf")])
        return draw.choice([0, -1, field + 1, field - 1, 2 * field, 2**31, 2**63, -field, 2**63 - 1])

    calls = [tally_call(call._make(spoiled(tuple(call)))) for call in map(drawn_comparison, range(3000))]
    for _ in range(1000):
        sizes = [draw.randrange(70) * draw.choice([1, 8]) for _ in range(2)]
        calls.append(draw.choice([b"j", b"s"]) + packed(draw.randbytes(sizes[0]), sizes[1], draw.randrange(-1, 10)))
    refused = run(calls).count(None)
    assert 1000 < refused < 3000
