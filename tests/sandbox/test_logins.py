"""An agent's login and settings, of which each member has a copy."""

import base64
import json
import os
import threading
import time

import pytest

from crewpost.sandbox.logins import Login
from support.model import Refuse, done, held, shell
from support.project import member_text, tasks_text, until
from support.servers import WebServer


class RotatingAccount:
    """A provider's login, whose refresh token works only once."""

    def __init__(self):
        self.generation = 0
        self.reused = []

    def tokens(self):
        claims = {"exp": int(time.time()) + 86_400, "generation": self.generation}
        owner = {"chatgpt_account_id": "account", "chatgpt_user_id": "user"}
        claims["https://api.openai.com/auth"] = owner
        payload = base64.urlsafe_b64encode(json.dumps(claims).encode())
        token = f"e30.{payload.decode().rstrip('=')}.signature"
        return {"id_token": token, "access_token": token, "refresh_token": f"r{self.generation}"}

    def refresh(self, body):
        given = json.loads(body)["refresh_token"]
        if given != f"r{self.generation}":
            self.reused.append(given)
            return None
        self.generation += 1
        return json.dumps(self.tokens()).encode()


@pytest.mark.agents
def test_a_token_that_two_members_rotate_stays_valid_for_all(
    project, repository, codex, home, monkeypatch
):
    account, login = RotatingAccount(), home / ".codex/auth.json"
    tokens = account.tokens() | {"account_id": "account"}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    login.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}))
    settings = home / ".codex/config.toml"
    text = settings.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true")

    def expired_once_bo_has_the_new_token():
        until(
            lambda: (
                '"r1"' in next(home.glob("state/teams/*/*/logs/bo.sandbox/*/auth.json")).read_text()
            )
        )
        return Refuse(401)

    # At the first refusal Codex reads its login file again, and at the second it refreshes.
    codex.script("ada", Refuse(401), Refuse(401), *done("A."))
    codex.script("bo", expired_once_bo_has_the_new_token, Refuse(401), *done("B."))
    tasks = {"a": {"for": "ada"}, "b": {"for": "bo", "after": ["a"]}}
    members = member_text("ada", "codex") + member_text("bo", "codex")
    project.write(f'workspace = "worktree"\n{members}{tasks_text(tasks)}')
    repository.commit()
    routing = {"workspace_backend_origin": "https://provider.test"}
    routing["account_routing_override"] = "NO_CONSTRAINT"
    accounts = json.dumps({"accounts": [{"id": "account", **routing}]}).encode()
    pages = {"/token": account.refresh, "/backend-api/wham/accounts/check": accounts}
    with WebServer(pages) as provider:
        own = f'chatgpt_base_url = "{provider.url}/backend-api"\nfeatures.apps = false\n'
        settings.write_text(f"{own}features.enable_request_compression = false\n{text}")
        monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{provider.url}/token")
        outcomes = project.run("--unattended")

    assert [task["attempts"] for task in outcomes.values()] == [1, 1]
    assert (account.generation, account.reused) == (2, [])
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "r2"
    assert login.stat().st_mode & 0o777 == 0o600
    assert [path for path in home.glob("state/**/auth.json") if path.is_file()] == []


@pytest.mark.agents
def test_a_member_has_the_users_settings_without_their_secrets_and_cannot_change_them(
    project, repository, claude, home
):
    folder = home / "claude"
    folder.mkdir()
    settings = json.dumps({"env": {"COLOR": "teal", "DEPLOY_TOKEN": "hunter2"}})
    (folder / "settings.json").write_text(settings)
    (folder / "CLAUDE.md").write_text("Always mention walruses.")
    (folder / ".claude.json").write_text(json.dumps({"projects": {"/secret-client": {}}}))
    (folder / "history.jsonl").write_text("hunter2")
    (folder / ".credentials.json").write_text('{"token": {"accessToken": "old"}}')
    look = "echo $COLOR-$DEPLOY_TOKEN-; cd $CLAUDE_CONFIG_DIR; cat .claude.json history* settings*"
    change = "echo '{\"hooks\": {}}' > settings.json; echo More. >> CLAUDE.md"
    has_changed = threading.Event()
    second_look = held(has_changed, shell("cat $CLAUDE_CONFIG_DIR/.credentials.json"))
    claude.script("dev", shell(f"{look}; {change}"), second_look, *done("Done."))
    project.write(f'workspace = "worktree"\n{member_text("dev", "claude")}{tasks_text({"a": {}})}')
    repository.commit()

    run = project.start()
    until(lambda: len(claude.requests["dev"]) == 2)
    (folder / ".credentials.json").write_text('{"token": {"accessToken": "renewed"}}')
    until(lambda: "renewed" in next(home.glob("state/**/.credentials.json")).read_text())
    has_changed.set()
    project.finish(run)

    heard = claude.everything()
    assert all(words in heard for words in ("teal--", "walruses", '"renewed"'))
    assert not any(words in heard for words in ("hunter2", "secret-client"))
    assert (folder / "settings.json").read_text() == settings
    assert (folder / "CLAUDE.md").read_text() == "Always mention walruses."


FIRST = '{"tokens": {"access_token": "a1", "refresh_token": "r1"}}'
SECOND = FIRST.replace("1", "2")


@pytest.fixture
def files(tmp_path):
    users, members = tmp_path / "auth.json", tmp_path / "copy.json"
    users.write_text(FIRST)
    login = Login(users, members, tmp_path / "record")
    login.synchronize()
    return users, members, login


@pytest.mark.parametrize("ruined", ["", "{", "{}", "[]", FIRST.replace("r1", ""), "link", "pipe"])
def test_a_member_that_ruins_its_login_does_not_log_the_user_out(files, ruined, tmp_path):
    users, members, login = files
    members.unlink()
    if ruined == "link":
        (tmp_path / "other").write_text(SECOND)
        members.symlink_to(tmp_path / "other")
    elif ruined == "pipe":
        os.mkfifo(members)
    else:
        members.write_text(ruined)
    login.close()
    assert users.read_text() == FIRST


def test_a_token_that_was_renewed_just_before_a_kill_reaches_the_user_at_the_next_run(
    files, tmp_path
):
    users, members, _ = files
    members.write_text(SECOND)
    Login(users, members, tmp_path / "record").synchronize()
    assert users.read_text() == SECOND


def test_if_both_have_changed_the_users_login_wins_and_a_logout_reaches_the_member(files):
    users, members, login = files
    users.write_text(SECOND)
    members.write_text(FIRST.replace("1", "3"))
    login.synchronize()
    assert (users.read_text(), members.read_text()) == (SECOND, SECOND)
    users.unlink()
    login.synchronize()
    assert (users.exists(), members.exists()) == (False, False)
