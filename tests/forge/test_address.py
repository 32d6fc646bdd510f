"""The forge is found from the URL of a git remote."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crewpost.errors import BadInput
from crewpost.forge import address, github
from crewpost.forge.address import Address
from crewpost.vcs.git import Git


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://github.com/olga/app.git", "https://github.com"),
        ("https://GitHub.com:443/olga/app/", "https://github.com"),
        ("https://olga:s3cret@github.com/olga/app", "https://github.com"),
        ("git@github.com:olga/app.git", "https://github.com"),
        ("ssh://git@ssh.github.com:443/olga/app.git", "https://github.com"),
        ("ssh://git@code.example:2222/olga/app.git", "https://code.example"),
        ("http://code.example:3000/git/olga/app.git", "http://code.example:3000/git"),
        ("http://[::1]:3000/olga/app", "http://[::1]:3000"),
    ],
)
def test_each_form_of_a_remote_names_its_site(url, site):
    assert address.parse(url) == Address(site, "olga", "app")


@pytest.mark.parametrize(
    "url",
    ["/srv/olga/app.git", "../app", "file:///olga/app", "https://code.example/app", "h:a/../b"],
)
def test_a_path_or_half_a_name_is_no_address(url):
    assert address.parse(url) is None


@given(st.lists(st.sampled_from([*"/:@.[]?#% \né", "https://", "ssh://", "a", "80", ".git"])))
def test_any_url_gives_a_plain_address_or_none(pieces):
    found = address.parse("".join(pieces))
    assert found is None or not set("@?#% \n") & set("".join(found))


@pytest.mark.parametrize(
    ("site", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://code.example", "https://code.example/api/v3"),
    ],
)
def test_each_kind_of_github_has_its_api(site, api):
    assert github.api_url(Address(site, "olga", "app")) == api


def test_the_remote_is_origin_or_the_only_one(repository):
    git = Git(str(repository.folder))
    with pytest.raises(BadInput, match="has no remote"):
        address.choose_remote(git)
    repository.git("remote", "add", "work", "/srv/app")
    assert address.choose_remote(git) == "work"
    repository.git("remote", "add", "home", "/srv/app")
    with pytest.raises(BadInput, match="The remotes are: home, work"):
        address.choose_remote(git)
    repository.git("remote", "add", "origin", "/srv/app")
    assert address.choose_remote(git) == "origin"


def test_the_user_can_name_the_forge_of_a_remote_that_does_not(repository):
    git = Git(str(repository.folder))
    repository.git("remote", "add", "origin", "https://olga:s3cret@mirror.example/app")
    with pytest.raises(BadInput, match=r"git config remote\.origin\.forgeUrl") as refusal:
        address.of_remote(git, "origin")
    assert "s3cret" not in str(refusal.value)
    repository.git("config", "remote.origin.forgeUrl", "https://code.example/olga/app")
    assert address.of_remote(git, "origin") == Address("https://code.example", "olga", "app")
