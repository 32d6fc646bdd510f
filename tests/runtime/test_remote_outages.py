"""A remote that cannot be reached freezes nothing, and costs no attempt."""

from crewpost import Team
from support.crew import before_git, waiting_for
from support.project import crewpost, until


def add_remote(repository, home):
    repository.git("init", "--quiet", "--bare", home / "origin.git")
    repository.git("remote", "add", "origin", home / "origin.git")


def test_p16_a_transfer_that_hangs_does_not_stop_the_heartbeat(project, repository, crew, home):
    add_remote(repository, home)
    crew.write({"a": "touch made ~/down"}, remote="origin")
    before_git('*" fetch "*', f"if test -e ~/down; then touch ~/hangs; {waiting_for('up')}; fi")
    run = project.start()
    until((home / "hangs").exists)
    hosts = Team.open("crew").hosts
    hung_at = hosts.heartbeat(hosts.here).at
    until(lambda: hosts.heartbeat(hosts.here).at > hung_at + 1)
    assert "(running)" in crewpost("status").stdout
    (home / "up").touch()
    assert project.finish(run)["a"]["attempts"] == 1


def test_p16_a_remote_that_comes_back_costs_nothing(project, repository, crew, home):
    add_remote(repository, home)
    crew.write({"a": "touch made ~/down"}, remote="origin")
    before_git('*" push "*', "if rm ~/down; then echo Connection refused >&2; exit 128; fi")
    assert (project.run()["a"]["attempts"], crew.turns()) == (1, ["a"])
    repository.folder = home / "origin.git"
    assert repository.show("made") == ""
