import pytest

from support.project import until
from support.repository import Repository
from support.shell_team import write_team


@pytest.fixture
def run_team(project, repository, hosted):
    """Commits a team file, pushes `main` to Gitea, and runs the team."""

    def run(tasks, *flags, members=None, top="", status=0):
        write_team(project, repository, tasks, members, top)
        hosted.git(repository, "push", "--quiet", "origin", "main")
        project.run(*flags, status=status)
        until(lambda: not hosted.call("GET")["empty"])

    return run


@pytest.fixture
def pushed(hosted, repository):
    """The files on a branch of the forge, with their text, apart from those that `main` has."""

    def files(branch="crewpost/crew"):
        hosted.git(repository, "fetch", "--quiet", "origin", f"refs/heads/{branch}")
        names = repository.git("diff", "--name-only", "origin/main...FETCH_HEAD").split()
        return {name: repository.show(name, "FETCH_HEAD") for name in names}

    return files


@pytest.fixture
def colleague(hosted, tmp_path):
    """Pushes a commit with these files to a branch, from a clone of someone else's."""

    def push(branch, **files):
        folder = tmp_path / "colleague"
        folder.mkdir(exist_ok=True)
        clone = Repository(folder)
        hosted.git(clone, "fetch", "--quiet", f"{hosted.url}.git", branch)
        clone.git("switch", "--quiet", "--detach", "FETCH_HEAD")
        clone.commit(**files)
        hosted.git(clone, "push", "--quiet", f"{hosted.url}.git", f"HEAD:refs/heads/{branch}")
        return clone.git("rev-parse", "HEAD")

    return push
