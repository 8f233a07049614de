import os
import shutil

import pytest

from tests.servers import s3_server


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A real S3 server on loopback, with the AWS variables set for it."""
    s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
    weed = os.environ.get("GOLDEN_WEED") or shutil.which("weed")
    if not weed:
        pytest.skip("needs seaweedfs: `make test-stacks` installs it")
    with s3_server(weed, tmp_path_factory.mktemp("s3")) as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield s3fs.S3FileSystem(skip_instance_cache=True)
