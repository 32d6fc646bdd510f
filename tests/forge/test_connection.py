"""The limits of one request, and where the token goes."""

import gzip
import itertools
import threading
import time
from contextlib import closing

import pytest

from crewpost.errors import BadInput
from crewpost.forge import tokens
from crewpost.forge.address import Address
from crewpost.forge.connection import Connection, Limits
from crewpost.forge.errors import ForgeError, Unavailable
from crewpost.forge.tokens import Token
from support import conda
from support.loopback import Answer, LoopbackServer

# These addresses are only compared with variables. No test connects to them.
GITHUB = Address("https://github.com", "olga", "app")
OWN_SERVER = Address("https://code.example", "olga", "app")


def connect(server, **limits):
    token = Token("dummy-token", "the test")
    return closing(Connection(server.url, token, limits=Limits(**limits), sleep=lambda _: None))


def redirect(location):
    return Answer(307, headers={"Location": location})


def test_the_token_follows_a_redirect_only_within_the_forge():
    with LoopbackServer(lambda _: Answer(200, {})) as other:
        moves = {"/old": redirect("/new"), "/new": redirect(other.url), "/loop": redirect("/loop")}
        with LoopbackServer(lambda request: moves[request.path]) as forge, connect(forge) as api:
            assert api.get("/old").status == 200
            with pytest.raises(ForgeError, match=r"redirected to http://127\.0\.0\.1"):
                api.post_once("/old", {"body": "The report."})
            with pytest.raises(ForgeError, match="redirected over 5 times"):
                api.get("/loop")
    assert {request.headers["authorization"] for request in forge.requests} == {
        "Bearer dummy-token"
    }
    assert [(each.method, each.headers.get("authorization")) for each in other.requests] == [
        ("GET", None)
    ]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, lambda: itertools.repeat(b" " * 65_536)),
        Answer(200, gzip.compress(b" " * 20_000_000, 1), {"Content-Encoding": "gzip"}),
    ],
    ids=["endless", "compressed"],
)
def test_a_reply_past_the_size_limit_is_refused(answer):
    with (
        LoopbackServer(lambda _: answer) as server,
        connect(server, reply_bytes=1 << 20) as api,
        pytest.raises(ForgeError, match="larger than 1 MiB"),
    ):
        api.get("/")


def test_a_silent_or_dripping_server_is_given_up():
    released = threading.Event()

    def drip():
        while not released.is_set():
            time.sleep(0.01)
            yield b" "

    def answer(request):
        if request.path == "/silent":
            released.wait()
        return Answer(200, drip)

    with LoopbackServer(answer) as server:
        with connect(server, silence_seconds=0.1) as api, pytest.raises(Unavailable) as silent:
            api.ask("GET", "/silent")
        with connect(server, reply_seconds=0.1) as api, pytest.raises(Unavailable) as dripping:
            api.ask("GET", "/drip")
        released.set()
    assert "got no answer: timed out" in str(silent.value)
    assert "took over 0.1 s" in str(dripping.value)


@pytest.mark.parametrize(
    ("variables", "for_github", "for_enterprise", "for_gitea"),
    [
        ({}, "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN"),
        ({"GH_HOST": "other.example"}, "GH_TOKEN", None, "GITEA_TOKEN"),
        ({"GITEA_INSTANCE_URL": "https://other.example"}, "GH_TOKEN", "GH_ENTERPRISE_TOKEN", None),
        (
            {"GITHUB_SERVER_URL": OWN_SERVER.site, "GITEA_TOKEN": "", "GH_ENTERPRISE_TOKEN": ""},
            None,
            "GH_TOKEN",
            "GH_TOKEN",
        ),
    ],
)
def test_each_token_is_for_its_own_kind_of_host(
    monkeypatch, variables, for_github, for_enterprise, for_gitea
):
    each_its_name = {name: name for name in ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN")}
    for name, value in (each_its_name | variables).items():
        monkeypatch.setenv(name, value)
    found = [
        tokens.from_variables(tokens.github_variables(GITHUB)),
        tokens.from_variables(tokens.github_variables(OWN_SERVER)),
        tokens.from_variables(tokens.gitea_variables(OWN_SERVER)),
    ]
    assert [token.value if token else None for token in found] == [
        for_github,
        for_enterprise,
        for_gitea,
    ]


def test_a_token_may_end_in_a_line_break_and_not_hold_one(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "dummy-token\r\n")
    assert tokens.from_variables(("GH_TOKEN",)).value == "dummy-token"
    monkeypatch.setenv("GH_TOKEN", "dummy\nX-Header: token")
    with pytest.raises(BadInput, match="from the variable GH_TOKEN holds a space") as refusal:
        tokens.from_variables(("GH_TOKEN",))
    assert "dummy" not in str(refusal.value)


def test_the_real_gh_gives_the_token_of_that_host_alone(home, tmp_path, monkeypatch):
    known, unknown = (Address(f"https://{host}", "o", "a") for host in ("127.0.0.1", "localhost"))
    assert tokens.from_gh(known) is None
    (tmp_path / "bin/gh").symlink_to(conda.installed("gh") / "gh")
    (home / ".config/gh").mkdir(parents=True)
    (home / ".config/gh/config.yml").write_text('version: "1"\n')
    (home / ".config/gh/hosts.yml").write_text("127.0.0.1:\n  oauth_token: dummy-stored\n")
    for name in ("GH_NO_UPDATE_NOTIFIER", "DO_NOT_TRACK"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "dummy-of-another-host")
    assert (tokens.from_gh(known).value, tokens.from_gh(unknown)) == ("dummy-stored", None)
