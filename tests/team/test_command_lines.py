"""Rules against the command lines that agents really type, outside the sandbox."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.team.permissions.policy import Action, Policy, Rule


@pytest.fixture
def policy(tmp_path):
    for name in ("work/tests", "scratch", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    for folder in ("work", "scratch"):
        (tmp_path / folder / "out").symlink_to(tmp_path / "elsewhere")
    workspace, temporary = str(tmp_path / "work"), str(tmp_path / "scratch")
    return Policy(["run:pytest *"], ["run:rm *"], workspace=workspace, temporary=temporary)


def run(command):
    return Action("run", command, "Bash", {})


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q 2>&1 | tail -20",
        "pytest -q | grep FAILED | sort | uniq -c | head",
        "cd tests && pytest -q",
        "(cd tests && pytest -q)",
        "pytest -q && git status --short",
        "timeout 60 pytest -q",
        "pytest -q > $TMPDIR/out.txt 2>&1; tail -5 ${TMPDIR}/out.txt",
        'pytest 2>>"$TMPDIR/errors" | tee "$TMPDIR/log"',
        "cat > \"$TMPDIR/try.py\" <<'EOF'\nprint(`$(1)`)\nEOF\npytest $TMPDIR/try.py",
        "mkdir -p $TMPDIR/data && pytest --basetemp $TMPDIR/data",
    ],
)
def test_these_need_no_request(policy, command):
    assert policy.decide(run(command)).allow


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("pytest | sh", ["run:sh *"]),
        ("pytest | tail /etc/passwd", ["run:tail *"]),
        ("pytest | sort -o x", ["run:sort *"]),
        ("pytest | uniq - x", ["run:uniq *"]),
        ("pytest | tee x", ["run:tee *"]),
        ("cd .. && pytest", ["run:cd *"]),
        ("cd out && pytest", ["run:cd *"]),
        ("cd && pytest", ["run:cd *"]),
        ("cd missing; cd .. && pytest", ["run:cd *"]),
        ("python -m mypy src && npm run build", ["run:python -m mypy *", "run:npm run *"]),
        ("PYTHONPATH=src pytest", ["run:PYTHONPATH=src pytest *"]),
        ("TMPDIR=/; pytest > $TMPDIR/x", ["run:TMPDIR=/ *"]),
        ("pytest > x", ["run:*"]),
        ("pytest > $TMPDIR/../x", ["run:*"]),
        ("pytest > $TMPDIR/out/x", ["run:*"]),
        ("pytest > $TMPDIRx/y", ["run:*"]),
        ("pytest > '$TMPDIR/x'", ["run:*"]),
        ("cat < /etc/passwd", ["run:*"]),
        ("cat > $TMPDIR/x <<EOF\n$(id)\nEOF", ["run:*"]),
        ("pytest() (id); pytest", ["run:*"]),
        ("pytest <(id)", ["run:*"]),
        ("pytest &>/dev/null id", ["run:*"]),
    ],
)
def test_these_are_asked_and_the_suggested_rules_would_allow_them(policy, command, rules):
    assert policy.decide(run(command)) is None
    assert policy.rules_for(run(command)) == rules
    for rule in rules:
        policy.add(Rule.parse(rule), allow=True)
    assert policy.decide(run(command)).allow


def test_a_deny_rule_sees_into_these_forms(policy):
    for command in ("(cd tests && rm x)", "timeout 5 rm x > $TMPDIR/log"):
        assert not policy.decide(run(command)).allow


PIECES = (
    *("pytest", "cat", "cd", "tee", "echo", "forbidden", "tests", "..", "out", "x", "$TMPDIR/x"),
    *(
        "$TMPDIR",
        ">",
        ">>",
        "2>",
        "&>",
        "2>&1",
        "<",
        "<<'E'",
        "\nE\n",
        "\n",
        "\\\n",
        ";",
        "&&",
        "|",
    ),
    *("(", ")", "'", '"', "\\", "/"),
)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_what_is_allowed_runs_no_other_program_and_writes_only_scratch_files(
    policy, tmp_path, shell
):
    programs = tmp_path / "programs"
    programs.mkdir()
    for name, script in (("pytest", ":"), ("forbidden", f": > {tmp_path}/ran")):
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    variables = {"PATH": f"{programs}:/usr/bin:/bin", "TMPDIR": str(tmp_path / "scratch")}

    def outside_the_scratch_folder():
        return {path for path in tmp_path.rglob("*") if "scratch" not in path.parts[-2:]}

    before, allowed = outside_the_scratch_folder(), []
    piece = st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", " ", ""])).map("".join)

    @settings(max_examples=600)
    @given(st.lists(piece, max_size=6).map("".join))
    def check(rest):
        command = f"pytest {rest}"
        verdict = policy.decide(run(command))
        if verdict and verdict.allow:
            allowed.append(command)
            quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "env": variables}
            subprocess.run([shutil.which(shell), "-c", command], cwd=tmp_path / "work", **quiet)
            assert outside_the_scratch_folder() == before

    check()
    assert len(allowed) > 50
