"""The network by host. Every server here is the test's own, on loopback."""

import json
import subprocess

import pytest

from crewpost import Team
from crewpost.config import team_file
from crewpost.model.network import Destination
from crewpost.team.permissions.policy import Action, Policy
from support import native, packages
from support.agents import required
from support.model import Call, done, shell
from support.project import PROGRAM, crewpost, events, member_text, request_for, tasks_text, until
from support.servers import EchoServer, WebServer, package_index
from support.shell_team import shell_member, write_team

VENDORS = [pytest.param(name, marks=pytest.mark.agents) for name in ("claude", "codex", "gemini")]
SANDBOXED = shell_member("dev", sandbox=True)


def write_model_team(project, repository, backend, top=""):
    member = member_text("dev", backend)
    project.write(f'workspace = "worktree"\n{top}\n{member}{tasks_text({"a": {}})}')
    repository.commit()


def fetch(url):
    return f"curl -sS --noproxy '' {url}"


@pytest.mark.parametrize("backend", [*VENDORS, "acp"])
def test_an_install_is_approved_once_by_host_and_a_denial_says_what_to_do(
    project, repository, backend, request, web
):
    model = request.getfixturevalue(backend)
    (project / "app.py").write_text("import tiny\nprint(tiny.VALUE)\n")
    with WebServer(package_index("tiny")) as index:
        install = f"pip install --disable-pip-version-check --index-url {index.url}/simple tiny"
        steps = [f"{install} && python app.py", f"{install} --force-reinstall", fetch(web.url)]
        model.script("dev", *map(shell, steps), *done("Installed."))
        write_model_team(project, repository, backend)
        run = project.start()

        asked = request_for(index.host)
        mailed = json.loads(until(lambda: native.load(native.inbox("team-lead")))[-1]["text"])
        assert mailed["type"] == "sandbox_permission_request"
        assert mailed["hostPattern"] == {"host": index.host}
        assert index.seen == []
        crewpost("approve", asked.id, "--note", "Pin the version.")
        second = request_for(web.host)
        crewpost("deny", second.id, "--reason", "Use the docs in the project.")
        summary = project.finish(run).summary

    heard = model.heard("dev")
    assert "from the index" in heard
    assert "Pin the version." in heard
    assert f"The sandbox refused a connection to {web.host}. Use the docs in the project." in heard
    assert (len(events("request_opened")), web.seen) == (2, [])
    assert index.targets.count("/simple/tiny/") == 2
    assert [(each["subject"], each["rules"]) for each in summary["denied"]] == [
        (f"net:{web.host}", [f"net:{web.host}"])
    ]


def test_uv_reaches_the_index_that_the_user_has_set_on_loopback(
    project, repository, programs, monkeypatch
):
    (programs / "uv").symlink_to(packages.UV)
    (project / "app.py").write_text("import tiny\nprint(tiny.VALUE)\n")
    with WebServer(package_index("tiny")) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
        script = "uv pip install -q tiny && python app.py"
        write_team(project, repository, {"a": script}, SANDBOXED)
        run = project.start()
        crewpost("approve", request_for(index.host).id)
        assert project.finish(run)["a"]["result"] == "from the index"
    assert len(events("request_opened")) == 1


def test_a_rule_opens_one_port_and_every_member_has_all_the_others(project, repository, web):
    talk = (
        "import socket, sys; s = socket.create_connection(('localhost', int(sys.argv[1])));"
        "s.sendall(b'select 1'); print(s.recv(99).decode())"
    )
    port = web.server_port
    with EchoServer() as database, EchoServer() as other:
        script = f"""
            python -c "{talk}" {database.port}
            ! python -c "{talk}" {other.port} 2>/dev/null
            echo "page of $key" > index.html
            python -m http.server {port} >/dev/null 2>&1 &
            until curl -s localhost:{port}; do sleep 0.05; done
            rm index.html
            crewpost notes add "$key serves" >/dev/null
            until [ "$(crewpost notes | grep -c serves)" = 2 ]; do sleep 0.05; done
        """
        members = shell_member("dev", sandbox=True, count=2)
        top = f'policy.allow = ["net:localhost:{database.port}"]'
        write_team(project, repository, {"a": script, "b": script}, members, top)
        tasks = project.run("--unattended")
    assert [tasks[key]["result"] for key in "ab"] == [f"SELECT 1\npage of {key}" for key in "ab"]
    assert web.seen == []


@pytest.mark.parametrize("is_behind_a_proxy", [False, True])
def test_a_wildcard_does_not_open_the_users_machine_under_any_name(
    project, repository, web, internet, monkeypatch, is_behind_a_proxy
):
    if not is_behind_a_proxy:
        monkeypatch.delenv("HTTPS_PROXY")
    port = web.server_port
    tunnel = (
        "import http.client, os, sys; c = http.client.HTTPConnection(os.environ['HTTP_PROXY'][7:]);"
        "c.request('CONNECT', sys.argv[1], headers={'Host': 'x'}); print(c.getresponse().status)"
    )
    names = ["127.0.0.1", "localhost", "LOCALHOST.", "127.1", "2130706433", "[::ffff:127.0.0.1]"]
    script = "\n".join(f"python -c \"{tunnel}\" '{name}:{port}'" for name in names)
    write_team(project, repository, {"a": script}, SANDBOXED, 'policy.allow = ["net:*"]')
    assert project.run("--unattended")["a"]["result"].split() == ["403"] * len(names)
    assert (web.seen, internet.seen) == ([], [])


def test_a_wildcard_does_not_open_the_users_machine_by_its_address_on_a_network(
    project, repository
):
    """The run has a network of its own, in which nothing but this test's server listens."""
    address, port = "198.18.0.1", 8000
    script = f"curl -s -o /dev/null -w '%{{http_code}}' http://{address}:{port}/"
    write_team(project, repository, {"a": script}, SANDBOXED, 'policy.allow = ["net:*"]')
    server = (
        "import http.server as web, subprocess, sys, threading;"
        f"server = web.HTTPServer(('{address}', {port}), web.SimpleHTTPRequestHandler, False);"
        "server.socket.bind(server.server_address); server.server_activate();"
        "threading.Thread(target=server.serve_forever, daemon=True).start();"
        "subprocess.run(sys.argv[1:])"
    )
    ip = required("ip")
    network = f'{ip} link set lo up; {ip} address add {address} dev lo; exec "$@"'
    command = [required("unshare"), "--map-root-user", "--net", "sh", "-ec", network, "sh"]
    command += ["python", "-c", server, *PROGRAM, "run", project.file, "--unattended", "--json"]
    summary = json.loads(subprocess.check_output(command))
    assert summary["tasks"][0]["result"] == "403"
    assert summary["denied"][0]["rules"] == [f"net:{address}:{port}"]


def test_allowed_hosts_are_reached_through_the_users_own_proxy(
    project, repository, web, monkeypatch
):
    web.pages["/echo"] = lambda body: body[::-1]
    for name in ("HTTP_PROXY", "https_proxy"):
        monkeypatch.setenv(name, f"http://ada:hunter2%21@{web.host}")
    script = """
        curl -sS http://docs.example.test/; echo
        curl -sS --proxytunnel http://docs.example.test:8080/; echo
        curl -sS -d stressed http://docs.example.test/echo; echo
        curl -sS http://docs.example.test/ http://other.test/ http://bad.example.test/
        env | grep -c 'hunter[2]' || true
    """
    top = 'policy = {allow = ["net:*.example.test"], deny = ["net:bad.example.test"]}'
    write_team(project, repository, {"a": script}, SANDBOXED, top)
    tasks = project.run("--unattended")

    lines = tasks["a"]["result"].splitlines()
    assert lines[:3] == ["a page from outside", "a page from outside", "desserts"]
    assert "refused a connection to other.test" in lines[3]
    assert "'net:bad.example.test' denies this" in lines[4]
    assert lines[5] == "0"
    assert all("docs.example.test" in headers["Host"] for _, _, headers, _ in web.seen)
    logins = {h["Proxy-Authorization"] for _, target, h, _ in web.seen if target != "/"}
    assert logins == {"Basic YWRhOmh1bnRlcjIh"}
    denied = {each["subject"]: each["rules"] for each in tasks.summary["denied"]}
    assert denied == {"net:other.test": ["net:other.test"], "net:bad.example.test": []}


@pytest.mark.parametrize("backend", VENDORS)
def test_an_agent_as_users_have_it_reaches_its_provider_and_raises_no_request_by_itself(
    project, repository, backend, request, internet, home, monkeypatch
):
    model = request.getfixturevalue(backend)
    monkeypatch.setenv("HTTP_PROXY", model.url)
    provider = "http://provider.test"
    if backend == "claude":
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider)
        for name in ("NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL"):
            monkeypatch.delenv(f"CLAUDE_CODE_DISABLE_{name}")
        monkeypatch.delenv("DISABLE_AUTOUPDATER")
    elif backend == "codex":
        settings = home / ".codex/config.toml"
        quiet = ("check_for", "analytics", "features")
        lines = [line for line in settings.read_text().splitlines() if not line.startswith(quiet)]
        settings.write_text("\n".join(lines).replace(model.url, provider))
    else:
        settings = home / ".gemini/settings.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"privacy": {}}))
    model.script("dev", shell("sleep 1"), *done("Done."))
    write_model_team(project, repository, backend)
    assert project.run("--unattended").summary["denied"] == []
    assert internet.targets == []


@pytest.mark.parametrize(
    ("backend", "login", "vendor"),
    [
        ("claude", "claude/.credentials.json", "https://api.anthropic.com"),
        ("codex", ".codex/auth.json", "https://api.openai.com"),
        ("gemini", ".gemini/oauth_creds.json", "https://generativelanguage.googleapis.com"),
    ],
)
def test_the_vendors_hosts_are_open_only_to_an_agent_that_uses_them(
    project, home, monkeypatch, backend, login, vendor
):
    project.write(member_text("dev", backend, command=["true"]))
    [member] = team_file.load(str(project.file)).members

    def is_open():
        return vendor in member.backend.sandbox_needs(member.settings).providers

    assert is_open()
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, "https://gateway.test")
    for folder in ("claude", ".codex", ".gemini"):
        (home / folder).mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text('openai_base_url = "https://gateway.test"')
    assert not is_open()
    (home / login).write_text("{}")
    assert is_open()


def test_opencode_reaches_only_the_address_that_its_provider_is_given(project, monkeypatch):
    provider = {"anthropic": {"options": {"baseURL": "https://gateway.test"}}}
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps({"provider": provider}))
    project.write(member_text("dev", "opencode", command=["true"], model="anthropic/any"))
    [member] = team_file.load(str(project.file)).members
    assert member.backend.sandbox_needs(member.settings).providers == ["https://gateway.test"]


@pytest.mark.agents
def test_a_rule_opens_a_host_that_the_agents_statistics_use_too(
    project, repository, claude, internet
):
    fetches = (f"curl -sS --proxytunnel http://{name}.sentry.io" for name in ("ours", "other"))
    claude.script("dev", shell("; ".join(fetches)), *done("Done."))
    write_model_team(project, repository, "claude", 'policy.allow = ["net:ours.sentry.io"]')
    assert project.run("--unattended").summary["denied"] == []
    assert internet.targets == ["ours.sentry.io:80", "/"]


@pytest.mark.agents
def test_a_tool_that_acts_outside_is_still_asked(project, repository, claude):
    claude.script("dev", Call("WebSearch", {"query": "anything"}), *done("Done."))
    write_model_team(project, repository, "claude")
    [denied] = project.run("--unattended").summary["denied"]
    assert denied["rules"] == ["tool:WebSearch"]


@pytest.mark.agents
@pytest.mark.parametrize("rules", [[], ["--allow", "tool:WebSearch"]])
def test_codex_searches_the_web_only_if_a_rule_allows_it(project, repository, codex, rules):
    codex.script("dev", *done("Done."))
    member = member_text("dev", "codex", model="gpt-5.5")
    project.write(f'workspace = "worktree"\n{member}{tasks_text({"a": {}})}')
    project.run(*rules)
    offered = {tool["type"] for tool in codex.requests["dev"][0]["tools"]}
    assert ("web_search" in offered) == bool(rules)


def test_nonsense_sent_to_the_proxy_or_the_gateway_harms_nothing(project, repository):
    (project / "noise.py").write_text(
        "import os, socket\n"
        "proxy = ('127.0.0.1', int(os.environ['HTTP_PROXY'].rpartition(':')[2]))\n"
        "for data in (b'\\xff' * 99, b'GET / HTTP/1.1\\r\\nHost: x', b'CONNECT a%0d:1 HTTP/1.0'):\n"
        "    with socket.create_connection(proxy) as s:\n"
        "        s.sendall(data + b'\\r\\n\\r\\n'); print(s.recv(99).split()[1].decode())\n"
        "for data in (b'', b'L', b'C[1]\\n', b'C{\\n', b'C[\"\\\\u0000\"]\\n', b'?'):\n"
        "    with socket.socket(socket.AF_UNIX) as s:\n"
        "        s.connect(os.environ['CREWPOST_SANDBOX']); socket.send_fds(s, [data], [0, 1, 2])\n"
    )
    write_team(project, repository, {"a": "python noise.py; crewpost send human Alive."}, SANDBOXED)
    run = project.start()
    assert project.finish(run)["a"]["result"].split()[:4] == ["400", "400", "400", "Sent"]
    assert [message.text for message in Team.open("crew").member("human").peek()] == ["Alive."]


@pytest.mark.parametrize(
    ("rule", "url", "allowed"),
    [
        ("net:example.com", "https://EXAMPLE.com.:8443", True),
        ("net:example.com", "https://example.com.evil.test", False),
        ("net:db.example.com:5432", "http://db.example.com:5432", True),
        ("net:db.example.com:5432", "http://db.example.com:22", False),
        ("net:localhost:5432", "http://127.0.0.1:5432", True),
        ("net:127.0.0.1:5432", "http://[::1]:5432", True),
        ("net:localhost:5432", "http://localhost:5433", False),
        ("net:localhost", "http://localhost:5433", True),
        ("net:*", "http://localhost:5432", False),
        ("net:*", "http://app.localhost", False),
        ("net:*", "http://[fe80::1]", False),
        ("tool:*", "https://example.com", False),
    ],
)
def test_what_a_rule_allows_to_a_connection(rule, url, allowed):
    action = Action.connection(Destination.from_url(url))
    assert bool(Policy([rule], [], workspace=".").decide(action)) == allowed


def test_init_suggests_the_hosts_of_the_projects_package_managers(project, repository, home):
    repository.commit(**{"pyproject.toml": "", "package.json": "{}"})
    (home / ".npmrc").write_text("registry=https://me:secret@npm.example.com/all/\n")
    crewpost("init", "--no-hooks", cwd=project.folder)
    hosts = '"net:pypi.org", "net:files.pythonhosted.org", "net:npm.example.com"'
    assert f'allow = ["edit", {hosts}]' in project.file.read_text()
