import pytest

from support.agents import required
from support.servers import WebServer


@pytest.fixture(autouse=True)
def programs(tmp_path, bubblewrap):
    """The folder on PATH, with bubblewrap and a few more of a developer's programs."""
    for name in ("curl", "timeout"):
        (tmp_path / "bin" / name).symlink_to(required(name))
    return tmp_path / "bin"


@pytest.fixture
def web():
    with WebServer({"/": b"a page from outside"}) as server:
        yield server
