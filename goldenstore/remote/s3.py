"""Sets up the S3 client so that it suits stores other than AWS too, and Huawei OBS above all."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

# botocore's default wraps each upload in `aws-chunked` framing, which OBS refuses or stores as part of the object.
_PLAIN_BODIES = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
_OBS_HOST = re.compile(r"obs(\.[\w-]+)*\.myhuaweicloud\.(com|eu)\.?")


def open_s3(url: str) -> tuple[Any, str]:
    """The fsspec file system for the `s3://` address `url`, and the path within it. No request is sent."""
    import fsspec

    # Without keys, boto would wait on a cloud metadata address that NPU hosts do not have.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    files, path = fsspec.url_to_fs(url, skip_instance_cache=True, config_kwargs=_PLAIN_BODIES)
    # The client is asked, because it may have its endpoint from any of several variables and files.
    client = files.s3.meta
    user_chose_a_style = "addressing_style" in (client.config.s3 or {})
    if _OBS_HOST.fullmatch(urlsplit(client.endpoint_url).hostname or "") and not user_chose_a_style:
        # botocore puts the bucket into the path for any endpoint but AWS's, and OBS answers that with a 404.
        settings = {**_PLAIN_BODIES, "s3": {"addressing_style": "virtual"}}
        files, path = fsspec.url_to_fs(url, skip_instance_cache=True, config_kwargs=settings)
    return files, path
