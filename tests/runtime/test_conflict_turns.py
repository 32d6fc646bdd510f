"""Tasks that conflict on one file take turns, so that none loses the same race over and over."""

import pytest

from crewpost import Team
from support.crew import waiting_for
from support.model import done, shell
from support.project import events, member_text, tasks_text, until
from support.shell_team import shell_member

COUNT = 5
ADD_A_LINE = "git show HEAD:shared > shared && echo $CREWPOST_MEMBER-$$ >> shared"


def conflicts():
    return [task.work.conflicts for task in Team.open("crew").tasks.all()]


@pytest.mark.parametrize(
    ("team_cap", "member_cap", "sent_back"),
    [(COUNT, 9, 1), (99, 1, COUNT - 1)],
    ids=["the team's cap holds the others back", "members that stop let all go back together"],
)
def test_p16_a_pause_in_the_resolving_of_conflicts_fails_no_task(
    project, repository, acp, home, team_cap, member_cap, sent_back
):
    top = f'workspace = "worktree"\nsandbox = false\ncheck = "{waiting_for("go")}"\n'
    tasks = tasks_text({f"t{number}": {} for number in range(COUNT)})
    agents = member_text("dev", "acp", count=COUNT) + f"limits.turns = {member_cap}\n"
    project.write(top + agents + tasks)
    for number in range(1, COUNT + 1):
        acp.script(f"dev-{number}", shell(ADD_A_LINE), *done("Done."))
    run = project.start("--allow", "run:*", "--max-turns", str(team_cap))
    until(lambda: len(events("task_queued")) == COUNT, 90)
    (home / "go").touch()
    project.finish(run, status=1)
    assert sum(conflicts()) == sent_back

    project.write(top + shell_member("program", ADD_A_LINE, count=COUNT) + tasks)
    project.run()

    assert max(conflicts()) <= 2
    assert len(repository.show("shared").splitlines()) == 1 + COUNT
