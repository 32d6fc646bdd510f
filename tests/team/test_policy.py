import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost import BadInput
from crewpost.model import shell
from crewpost.team.permissions.policy import Action, Policy, Rule


def verdict(policy, kind, target, tool="Tool"):
    verdict = policy.decide(Action(kind, target, tool, {}))
    return "ask" if verdict is None else "allow" if verdict.allow else "deny"


@pytest.fixture
def policy(home):
    (home / "work").mkdir()
    allow = ["edit", "run:pytest *", "run:git *", "run:ls", "net:*.example.com", "tool:mcp__db__*"]
    deny = ["run:git push *", "tool:mcp__db__drop"]
    return Policy(allow, deny, workspace=home / "work", protected=[home / "work/team.toml"])


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "pytest -q tests/*.py",
        "pytest -k 'a; rm -rf .'",
        'pytest -k "a and b" 2>&1',
        "pytest >/dev/null && git status; ls",
        "git commit -m 'git push later'",
        "git stash push",
        "pytest \\\n  -q",
    ],
)
def test_a_command_is_allowed_when_a_rule_fits_every_part(policy, command):
    assert verdict(policy, "run", command) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "pytest; rm -rf .",
        "pytest -q && rm -rf .",
        "pytest | sh",
        "pytest & rm x",
        "pytest\nrm x",
        "pytest $(rm x)",
        'pytest "$(rm x)"',
        "pytest `rm x`",
        "pytest <(rm x)",
        "pytest > ~/.bashrc",
        "pytest >/dev/nullx",
        "pytest # '\nrm x\n#'",
        "pytest $'\\'' ; rm x #'",
        "pytest 'unclosed",
        "pytest \\",
        "pytest-evil",
        "./pytest",
        "PATH=. pytest",
        "ls -la /",
        "'pytest -q'",
        "",
    ],
)
def test_nothing_rides_along_with_an_allowed_command(policy, command):
    assert verdict(policy, "run", command) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "pytest && git  push origin main",
        'git "pu"sh',
        "/usr/bin/git push",
        "git -C repo push",
        "git -c a=b --no-pager push",
        "A=1 git push",
        "env -i timeout 5 git push",
        "bash -c 'cd x; git push'",
        "echo $(git push)",
        'echo "`git push`"',
        "(git push)",
        "if true; then git push; fi",
        "git push>log",
    ],
)
def test_a_deny_on_any_part_wins(policy, command):
    assert verdict(policy, "run", command) == "deny"


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"ab ;&|\n'\"\\$`(){}<>#", "w ", "; w ", "2>&1"]), max_size=9))
def test_what_is_read_as_plain_is_what_bash_runs(pieces):
    text = "w " + "".join(pieces)
    script = shell.split(text)
    if not script.opaque:
        spy = 'w() { printf "%s\\0" w "$@" END >&3; }; exec 3>&1\n'
        printed = subprocess.run(["bash", "-c", spy + text], capture_output=True, text=True).stdout
        ran = {tuple(call.split("\0")[:-1]) for call in printed.split("END\0")[:-1]}
        assert ran <= set(script.commands)


def test_edit_means_inside_the_workspace_and_never_what_grants_permission(home, policy):
    (home / "work/link").symlink_to(home)
    (home / "work/alias").symlink_to(home / "work/.git")
    for path in ("a.py", "src/new/b.py", f"{home}/work/c.py", ".gitignore"):
        assert verdict(policy, "edit", path) == "allow"
    outside = ["../x", f"{home}/work2/x", "/etc/passwd", "link/x", "~/x", ""]
    guarded = ["team.toml", ".git/hooks/x", "alias/config", "sub/.GIT/x", ".claude/settings.json"]
    guarded += ["opencode.json", "sub/.opencode/plugin/x.js", ".qwen/settings.json"]
    guarded += [".github/hooks/x.json", ".GitHub/copilot/settings.json"]
    assert verdict(policy, "edit", ".github/workflows/ci.yml") == "allow"
    for path in outside + guarded:
        assert verdict(policy, "edit", path) == "ask", path


def test_hosts_and_tools_are_matched_whole(policy):
    assert verdict(policy, "net", "API.example.com") == "allow"
    assert verdict(policy, "net", "api.example.com.evil.test") == "ask"
    assert verdict(policy, "tool", "", "mcp__db__query") == "allow"
    assert verdict(policy, "tool", "", "mcp__db__drop") == "deny"


def test_nothing_is_allowed_by_default(home):
    empty = Policy([], [], workspace=home)
    assert {verdict(empty, kind, "x") for kind in ("read", "edit", "run", "net", "tool")} == {"ask"}


@pytest.mark.parametrize("rule", ["", "write", "run", "run:", "edit:src", "run:a; b", "Bash(ls)"])
def test_a_rule_that_could_never_apply_is_refused(rule):
    with pytest.raises(BadInput):
        Rule.parse(rule)


@pytest.mark.parametrize(
    "command", [">log git push", "git 2>err push", "git >'a b' push", "</dev/null git push origin"]
)
def test_a_redirection_does_not_hide_a_denied_command(home, command):
    policy = Policy(["run:*"], ["run:git push *"], workspace=home)
    assert not policy.decide(Action("run", command, "Bash", {})).allow


@pytest.mark.parametrize(
    ("command", "looks"),
    {
        "cat a.py | grep -n x": True,
        "git log --oneline && ls *.py": True,
        "sed -n 1,5p a.py": True,
        "cat /etc/passwd": False,
        "cat ../outside": False,
        "cat link": False,
        "cat a.py > b.py": False,
        "git log --output=b.py": False,
        "git -c core.pager=sh log": False,
        "find . -delete": False,
        "sed -i s/a/b/ a.py": False,
        "rg --pre sh x": False,
    }.items(),
)
def test_plan_mode_allows_only_commands_that_look_inside_the_workspace(home, command, looks):
    (home / "link").symlink_to("/etc/passwd")
    policy = Policy(["run:*"], [], workspace=home)
    assert policy.decide(Action("run", command, "Bash", {}), "plan").allow == looks


def test_always_allows_the_same_command_and_no_other(home):
    policy, asked = Policy([], [], workspace=home), Action("run", "rm *.tmp", "Bash", {})
    [rule] = policy.suggest(asked)[0]["rules"]
    policy.add(Rule.from_native(rule), allow=True)
    assert policy.decide(asked).allow
    assert policy.decide(asked._replace(target="rm everything.tmp")) is None
