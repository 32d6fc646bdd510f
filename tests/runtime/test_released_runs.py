"""A run that version 0.1.0 left unfinished carries on. That version used linked worktrees."""

from pathlib import Path

from crewpost.team.directory import Directory


def test_the_work_in_a_linked_worktree_is_saved_and_the_worktree_removed(project, repository, crew):
    crew.write({"a": "touch made"})
    folder, base = Directory().private_folder("crew"), repository.git("rev-parse", "HEAD")
    holder, worktree = f"{folder}/held-for-a-crewpost-run", f"{folder}/worktrees/w"
    repository.git("worktree", "add", "--quiet", "--no-checkout", "-b", "crewpost/crew", holder)
    repository.git("worktree", "add", "--quiet", "--detach", worktree)
    (project / ".git/worktrees/w/crewpost-branch").write_text(f"crewpost/crew.task-1 {base}")
    Path(worktree, "half").write_text("precious")

    [kept] = project.run().summary["git"]["unmerged"]
    assert (repository.show("half", kept), repository.merged()) == ("precious", ["Do a"])
    assert len(repository.git("worktree", "list").splitlines()) == 1
