"""A real MinIO server."""

import contextlib
import urllib.request

from support.needs import need
from support.servers.bmcs import running
from support.servers.kubernetes import CACHE

MINIO = CACHE / "fleethealth/minio/bin/minio"
KEYS = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}


@contextlib.contextmanager
def minio(folder, address, prefix=()):
    """Yields a client's variables. It has the bucket `bucket` once it answers."""
    need(MINIO.exists(), f"MinIO at {MINIO}")
    (folder / "data/bucket").mkdir(parents=True)
    own = {"MINIO_ROOT_USER": "testkey", "MINIO_ROOT_PASSWORD": "testsecret", "HOME": str(folder)}
    own |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    with running([*prefix, MINIO, "server", folder / "data", "--address", address], folder, env=own):
        apart = {"AWS_CONFIG_FILE": "/dev/null", "AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*"}
        yield {**KEYS, **apart, "AWS_ENDPOINT_URL": f"http://{address}", "AWS_DEFAULT_REGION": "us-east-1"}


def is_ready(address):
    with contextlib.suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://{address}/minio/health/cluster", timeout=5).status == 200
