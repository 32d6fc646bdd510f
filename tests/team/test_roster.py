import pytest

from crewpost import BadInput, Conflict, NotFound, Team
from crewpost.team import membership
from support import native

UNFIT = ["", "a/b", "../up", ".", "a.b", "a b", "-x", "é", "a\0", "a\n", "x" * 65, "a@b"]


@pytest.mark.parametrize("name", UNFIT)
def test_an_unfit_name_is_refused_and_nothing_is_written(team, name):
    before = native.files()
    for make in (team.join, Team.create):
        with pytest.raises(BadInput):
            make(name)
    with pytest.raises((NotFound, AssertionError)):
        assert Team.open(name).name != "crew"
    assert native.files() == before


def test_a_name_in_use_or_reserved_is_refused(team, ada):
    native.edit(
        native.config(), members=[*native.load(native.config())["members"], {"name": "a.b"}]
    )
    before = native.files()
    for name in ("ada", "ADA", "a-b", "team-lead"):
        with pytest.raises(Conflict):
            team.join(name)
    with pytest.raises(BadInput, match="reserved"):
        team.join("Human")
    with pytest.raises(Conflict):
        Team.create("crew")
    assert native.files() == before


def test_a_name_that_another_tool_put_on_the_roster_cannot_leave_the_folder(team):
    native.edit(native.config(), members=[{"name": "../../out"}])
    team.member().send("../../out", "hello")
    assert native.inbox("------out").exists()


def test_a_team_has_at_most_a_thousand_members(team):
    membership.enrol(team.store, [membership.Joiner(f"m{n}", "role", "/") for n in range(999)])
    with pytest.raises(BadInput, match="1,000"):
        team.join("one-more")


def test_the_team_and_identity_come_from_the_environment(team, ada, bo, monkeypatch):
    assert (Team.open().name, team.member().name) == ("crew", "human")
    Team.create("other")
    with pytest.raises(BadInput, match="crew, other"):
        Team.open()
    monkeypatch.setenv("ATM_TEAM", "other")
    monkeypatch.setenv("ATM_IDENTITY", "ada")
    assert (Team.open().name, team.member().name) == ("other", "ada")
    monkeypatch.setenv("CREWPOST_TEAM", "crew")
    monkeypatch.setenv("CREWPOST_MEMBER", "bo")
    assert (Team.open().name, team.member().name) == ("crew", "bo")
