"""The standing instructions with which a model's conversation begins."""

from collections.abc import Sequence

from crewpost.backends import prompts
from crewpost.config import roles
from crewpost.config.members import MemberSpec
from crewpost.runtime.run import Run


def of(run: Run, member: MemberSpec, tools: Sequence[str]) -> str:
    parts = [prompts.membership(member.name, run.team.name, tools)]
    if member.leads:
        defaults = run.file.defaults
        described = {
            role.name: role.description for role in roles.available(defaults.folder).values()
        }
        leading = prompts.leading(
            agents=[choice.agent for choice in defaults.agents_to_spawn()],
            roles=described,
            most_members=defaults.caps.members,
            has_worktrees=member.worktree,
            reviewer=defaults.reviewer,
        )
        parts.append(leading)
    if member.role:
        parts.append(prompts.role_is(member.role))
    if member.settings.prompt:
        parts.append(member.settings.prompt)
    return "\n\n".join(parts)
