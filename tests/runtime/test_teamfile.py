import pytest

from crewpost import BadInput
from crewpost.config import team_file
from support import native
from support.project import crewpost

MEMBER = '[members.w]\nbackend = "command"\ncommand = ["true"]\n'
TASK = '[[tasks]]\nkey = "a"\nsubject = "A"\n'

FAULTS = {
    "nmae = 1\n" + MEMBER: ["'nmae' is unknown", "Did you mean 'name'?"],
    MEMBER + "comand = 1": ["[members.w]", "Did you mean 'command'?"],
    MEMBER + 'count = "2"': ["[members.w]", "'count'", "whole number"],
    MEMBER + "count = 0": ["'count'", ">= 1"],
    MEMBER + "count = 1000": ["at most 1,000"],
    MEMBER + 'model = "x"': ["'model' is not supported"],
    MEMBER + 'policy.deny = ["edit"]': ["'policy' is not supported"],
    MEMBER + MEMBER.replace(".w", ".W"): ["[members.W]", "share an inbox"],
    MEMBER.replace(".w", '."../w"'): ["cannot be a member name"],
    MEMBER.replace('["true"]', '"true"'): ["'command'", "list in brackets"],
    MEMBER.replace("true", "no-such-program"): ["'no-such-program' was not found"],
    MEMBER.replace("true", "./team.toml"): ["not executable", "chmod"],
    MEMBER.replace('"command"', '"claud"'): ["Did you mean 'claude'?"],
    '[members.w]\nbackend = "claude"': ["'claude' was not found", "npm install"],
    '[members.w]\nbackend = "python"\nfunction = "absent:f"': ["No module named 'absent'"],
    '[members.w]\nbackend = "python"\nfunction = "json:nope"': ["no attribute 'nope'"],
    "[members.w]": ["'backend' is missing"],
    "": ["no members"],
    '[policy]\nallow = ["write"]\n' + MEMBER: ["[policy]", "'write' is not a rule"],
    MEMBER + TASK + 'after = ["aa"]': ["[[tasks]] number 1", "Did you mean 'a'?"],
    MEMBER + TASK + 'after = ["a"]': ["cycle: a after a"],
    MEMBER + TASK + 'for = "ww"': ["Did you mean 'w'?"],
    MEMBER + TASK + TASK: ["[[tasks]] number 2", "used twice"],
    MEMBER + TASK.replace('"A"', '" "'): ["'subject' is empty"],
    MEMBER + TASK + "attempts = true": ["'attempts'"],
    MEMBER + "[tasks]": ["'tasks'", "list"],
    MEMBER + "oops": ["not valid TOML"],
    "a = " + "[" * 5_000: ["not valid TOML"],
}


@pytest.mark.parametrize(("text", "expected"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_fault_is_refused_with_its_place_and_remedy(project, text, expected):
    project.write(text)
    with pytest.raises(BadInput) as refusal:
        team_file.load(str(project.file))
    for words in [str(project.file), *expected]:
        assert words in str(refusal.value)
    assert refusal.value.remedy


def test_nothing_starts_and_nothing_is_written(project):
    project.write(MEMBER + MEMBER.replace(".w", ".x").replace("true", "absent") + TASK)
    assert "'absent' was not found" in crewpost("run", project.file, status=1).stderr
    assert not native.claude_folder().exists()


def test_a_file_saved_on_windows_reads_the_same(project):
    project.write(MEMBER + TASK + 'description = """two\nlines"""\n')
    clean = team_file.load(str(project.file))
    project.file.write_text(project.file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert team_file.load(str(project.file)) == clean
