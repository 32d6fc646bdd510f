"""Which scripts pass as a check or a set-up."""

import subprocess

import pytest

from crewpost.system.scripts import shell_command


def run(script):
    return subprocess.run(shell_command(script), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("false", 1),
        ("(exit 7)", 7),
        ("false && true", 1),
        ("cd missing 2>/dev/null || exit 3", 3),
        ("! true", 1),
        ("false; true", 1),
        ("false && true  # a comment", 1),
        ("false &&\n  true", 1),
        ("false \\\n  && true", 1),
        ("for word in a b; do\n  test $word = b\ndone", 1),
        ("no-such-program", 127),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_failing_line_ends_the_script_with_its_status(line, status, newline):
    done = run(
        f"echo before\n{line}\n\n# The last line passes.\necho after\n".replace("\n", newline)
    )
    assert (done.returncode, done.stdout) == (status, "before\n")


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("word=kept\ncd /\necho $word $PWD $#", "kept / 0\n"),
        ("false || true\necho on", "on\n"),
        ("if false\nthen\n  echo no\nelse\n  echo yes\nfi\n", "yes\n"),
        ("cat <<'END'\nfalse\n}\nEND\necho on", "false\n}\non\n"),
        ("echo 'one\ntwo'\necho \"$(\necho three\n)\"", "one\ntwo\nthree\n"),
        ("echo one \\\n  two |\n  cat\ntrue", "one two\n"),
        ("say()\n{\n  echo $1\n}\ncase a in\n  a) say yes ;;\nesac", "yes\n"),
        ("true &\nwait\necho on", "on\n"),
        ("set +e\n(exit 4)\necho $?", "4\n"),
    ],
)
def test_a_script_that_passes_does_what_the_shell_would(script, printed):
    done = run(script)
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")


@pytest.mark.parametrize("script", ["false; true", "\nfalse; true\n"])
def test_a_script_of_one_line_has_the_status_of_its_last_command(script):
    assert run(script).returncode == 0


def test_a_syntax_error_fails_the_script_and_names_the_users_line():
    done = run("true\ntrue\nfi\ntrue")
    assert (done.returncode, " 3: " in done.stderr) == (2, True)


def test_making_the_command_runs_nothing(home):
    shell_command("touch made\necho $(touch made)\n} ; touch made ; {\ntrue")
    assert not (home / "made").exists()
