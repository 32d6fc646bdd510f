"""The example of a run in CI, as far as it can be run without a CI system."""

import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from support import conda
from support.model import done, shell, write
from support.pages import ROOT

WORKFLOW = ROOT / "examples/github-actions.yml"
TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"


def test_the_workflow_is_valid():
    subprocess.run([conda.installed("actionlint") / "actionlint", WORKFLOW], check=True)


@pytest.mark.agents
def test_its_steps_turn_an_issue_into_a_pull_request(project, repository, hosted, claude, tmp_path):
    repository.commit(**{"test_it.py": TEST})
    hosted.git(repository, "push", "--quiet", "origin", "main")
    number = hosted.open_issue("Add a greeting", labels=["agents"])
    claude.script("claude-1", shell("env"), write("hello.txt", "Hello."), *done("Greeted."))
    # The job's variables take the place of those that the fixtures have set.
    context = {
        "secrets.PR_TOKEN": os.environ.pop("GITEA_TOKEN"),
        "secrets.ANTHROPIC_API_KEY": os.environ.pop("ANTHROPIC_API_KEY"),
        "inputs.label": "agents",
    }
    workflow = yaml.safe_load(WORKFLOW.read_text())
    job = os.environ | workflow["env"] | {"GITHUB_SERVER_URL": hosted.server.url}
    job |= {"GITHUB_RUN_ID": "7", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    job |= {"RUNNER_TEMP": tmp_path}

    for step in workflow["jobs"]["team"]["steps"]:
        if step.get("run", "").startswith("crewpost"):
            variables = {
                name: re.sub(r"\${{ (.*) }}", lambda found: context[found[1]], value)
                for name, value in step["env"].items()
            }
            script = step["run"].replace("--wait 20m", "--wait 0")
            subprocess.run(
                ["bash", "-ec", script], cwd=project.folder, env=job | variables, check=True
            )

    [pull] = hosted.call("GET", "/pulls")
    assert pull["head"]["ref"] == "crewpost/run-7"
    assert repository.show("hello.txt", pull["head"]["sha"]) == "Hello."
    assert f"Closes #{number}\n" in pull["body"]
    assert "Greeted." in (tmp_path / "summary.md").read_text()
    assert "+Hello." in (tmp_path / "report.html").read_text()
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("tests") == "1"
    heard = claude.heard("claude-1")
    assert ("GITHUB_RUN_ID=7" in heard, hosted.owner.token in heard) == (True, False)
