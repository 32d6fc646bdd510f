"""Nothing that a member does with git reaches the user, or another member."""

from support.repository import Repository

HABITS = """
    echo x > $KEY; git stash -qu; touch ~/$KEY-stashed; wait_for a-stashed; wait_for b-stashed
    git stash pop -q; git stash pop -q || true
    git config user.email bot@example.com; git config --global user.name Bot
    test "$(git config --global user.name)" = Bot; test "$(git config alias.mine)" = status
    git add .; git commit -qm Mine; git tag -d v1; git tag v2; git branch -f main; git branch other
    git push --force origin HEAD:refs/heads/pushed || true
    git reflog expire --expire=now --all; git gc -q --prune=now
"""


def files_of(*folders):
    return {
        path: path.read_bytes() for each in folders for path in each.rglob("*") if path.is_file()
    }


def test_p15_the_users_checkout_stash_settings_and_refs_stay_byte_for_byte(
    project, repository, crew, home
):
    repository.commit(**{".gitignore": "ignored\n"})
    crew.write(dict.fromkeys("ab", HABITS), count=2, check="test ! -e staged -a ! -e ignored")
    repository.git("config", "--global", "alias.mine", "status")
    repository.git("tag", "v1")
    repository.git("remote", "add", "origin", project.folder)
    (project / "shared").write_text("stashed")
    repository.git("stash", "--quiet")
    for name in ("shared", "staged", "ignored"):
        (project / name).write_text("mine")
    repository.git("add", "staged")
    for hook in ("pre-commit", "post-checkout", "reference-transaction", "post-index-change"):
        (project / f".git/hooks/{hook}").write_text("#!/bin/sh\ntouch ~/hook-ran\n")
        (project / f".git/hooks/{hook}").chmod(0o755)
    before, settings = files_of(project.folder), (home / ".gitconfig").read_bytes()

    tasks = project.run()
    after = files_of(project.folder)
    assert {path: after.get(path) for path in before} == before
    added = [str(path.relative_to(project.folder)) for path in after.keys() - before.keys()]
    assert [name for name in added if "/objects/" not in name and "/crewpost/" not in name] == []
    assert ((home / ".gitconfig").read_bytes(), (home / "hook-ran").exists()) == (settings, False)
    assert [crew.changed_by(tasks[key]) for key in "ab"] == [{"a"}, {"b"}]
    assert repository.merged("%an") == ["Ada", "Ada"]


def test_p15_a_member_without_its_repository_does_not_find_the_users_dotfiles(project, crew, home):
    dotfiles = Repository(home)
    crew.write({"a": "rm -rf .git; touch made; git add made || true"})
    project.run()
    assert dotfiles.git("ls-files") == ""
