"""A team in worktrees whose members are shell scripts, for tests of what is done with its work."""

import sys

from support.project import member_text, tasks_text

# The script finds the task's fields in variables such as $key, $attempt and $description.
_PROGRAM = """\
import json, os, subprocess, sys
task = json.load(sys.stdin)
fields = {name: str(value or "").replace("\\0", "") for name, value in task.items()}
sys.exit(subprocess.call(["sh", "-ec", sys.argv[1]], env=os.environ | fields))
"""
DO_AS_DESCRIBED = 'eval "$description"'


def shell_member(name, script=DO_AS_DESCRIBED, **keys):
    return member_text(name, "command", command=[sys.executable, "-Sc", _PROGRAM, script], **keys)


def write_team(project, repository, tasks, members=None, top=""):
    """Each task is its own script, or a table whose `description` is one. All is committed."""
    tables = {
        key: {"description": task} if isinstance(task, str) else task for key, task in tasks.items()
    }
    members = members or shell_member("worker")
    project.write(f'workspace = "worktree"\n{top}\n{members}{tasks_text(tables)}')
    repository.commit()
