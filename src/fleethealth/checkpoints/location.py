# SPDX-License-Identifier: Apache-2.0
"""From the name of a store to its back end."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .backend import Backend
from .directory import Directory
from .errors import UsageError
from .s3 import S3

# A name, or an access point's ARN. Anything else may be credentials, so it is never printed.
BUCKET = re.compile(r"[\w.-]+|arn:[\w.:-]+", re.A)


def open_backend(location: str, job: str) -> Backend:
    scheme, separator, rest = location.partition("://")
    if not separator:
        return Directory(Path(os.path.expanduser(location)).absolute() / job)
    bucket, _slash, prefix = rest.partition("/")
    if scheme != "s3" or not BUCKET.fullmatch(bucket):
        raise UsageError("the checkpoint store must be a directory, or s3://BUCKET/PREFIX with no credentials in it")
    return S3(bucket, f"{prefix.strip('/')}/{job}".lstrip("/"))
