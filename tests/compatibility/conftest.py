import pytest

from support.releases import RELEASES, Tree


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def released(release, tmp_path_factory):
    """The release's own code."""
    return Tree.of(release, tmp_path_factory.mktemp("released"))
