import pytest

from tests.cluster.nodes import cluster


@pytest.fixture(scope="session")
def nodes():
    with cluster() as running:
        yield running
