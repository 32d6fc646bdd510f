import pytest

from support.crew import Crew

HELPERS = """
    home = pathlib.Path(os.environ["HOME"])
    def put(name, text="x"): pathlib.Path(name).write_text(text + "\\n")
    def meet(*keys):
        (home / task["key"]).touch()
        for key in keys: wait_for(home / key)
"""


@pytest.fixture
def team_of(project, repository):
    def write_team(body, tasks, member="", count=1):
        lines = "\n".join(f"    {line}" for line in body.split("\n"))
        project.program(HELPERS + lines, tasks, f'workspace = "worktree"\n{member}', count)
        repository.commit()

    return write_team


@pytest.fixture
def crew(project, repository):
    return Crew(project, repository)
