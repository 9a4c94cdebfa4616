import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.utils.fork_server import start_fork_server
from tests.utils.loopback_server import Server
from tests.utils.pretrained_models import write_encoders

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
# A background job ignores SIGINT, and so would the programs that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(name="shared_data", scope="session")
def find_shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return directory


@pytest.fixture(name="server")
def start_loopback_server():
    with Server() as server:
        yield server


@pytest.fixture(name="encoders", scope="session")
def create_encoder_directory(tmp_path_factory):
    return write_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(name="fork_server", scope="session")
def create_fork_server():
    """Yield a directory with a `python` that starts at once. Any signal kills its process without cleanup."""
    with tempfile.TemporaryDirectory() as directory, start_fork_server(Path(directory)):  # a socket's path is short
        yield Path(directory)
