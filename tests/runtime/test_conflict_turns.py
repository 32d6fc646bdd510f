"""Tasks that conflict on one file take turns, so that none loses the same race over and over."""

from crewpost import Team
from support.crew import waiting_for
from support.model import done, shell
from support.project import events, member_text, tasks_text, until
from support.shell_team import shell_member

COUNT = 6
ADD_A_LINE = "git show HEAD:shared > shared && echo $CREWPOST_MEMBER-$$ >> shared"


def conflicts():
    return sorted(task.work.conflicts for task in Team.open("crew").tasks.all())


def test_p16_tasks_that_a_cap_has_sent_back_together_each_conflict_once_more_at_most(
    project, repository, acp, home
):
    top = f'workspace = "worktree"\nsandbox = false\ncheck = "{waiting_for("go")}"\n'
    tasks = tasks_text({f"t{number}": {} for number in range(COUNT)})
    project.write(top + member_text("dev", "acp", count=COUNT) + tasks)
    for number in range(1, COUNT + 1):
        acp.script(f"dev-{number}", shell(ADD_A_LINE), *done("Done."))
    run = project.start("--allow", "run:*", "--max-turns", str(COUNT))
    until(lambda: len(events("task_queued")) == COUNT, 90)
    (home / "go").touch()
    project.finish(run, status=1)
    assert conflicts() == [0] + [1] * (COUNT - 1)

    project.write(top + shell_member("program", ADD_A_LINE, count=COUNT) + tasks)
    project.run()

    assert max(conflicts()) <= 2
    assert len(repository.show("shared").splitlines()) == 1 + COUNT
