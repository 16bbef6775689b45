import signal

import pytest
from distributed import Client

from tests.runs import draw_set, run
from tests.system.clusters import Cluster
from tests.system.parts import Minio

# A shell starts a background job with SIGINT ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tiny_set(tmp_path_factory):
    return draw_set(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def clean(tiny_set):
    """The predictions of an undisturbed run, on threads."""
    return run(tiny_set)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as environment:
        for name, value in server.env.items():
            environment.setenv(name, value)
        server.start()
        yield server
        server.stop()


@pytest.fixture
def bucket(minio, tiny_set):
    return minio.bucket(tiny_set)


@pytest.fixture
def empty_cluster(tmp_path_factory, minio):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), minio.env)
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(empty_cluster):
    empty_cluster.add()
    empty_cluster.add()
    return empty_cluster


@pytest.fixture
def client(empty_cluster, clean):
    """The ambient one. `clean` comes first, as it must run without."""
    with Client(empty_cluster.address) as connected:
        yield connected
