"""The sandbox of one member, set-up or check."""

import asyncio
import itertools
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crewpost.errors import BadInput
from crewpost.model import network
from crewpost.model.network import Destination
from crewpost.sandbox import client, gateway, init, seccomp, variables
from crewpost.sandbox.gateway import Gateway, RunCommand
from crewpost.sandbox.logins import Login
from crewpost.sandbox.mounts import Kind, Mount, Mounts
from crewpost.sandbox.needs import AgentNeeds
from crewpost.sandbox.network import Network, Permit
from crewpost.sandbox.storage import SandboxStorage, place_for
from crewpost.workspace import folders

_GATEWAY_FOLDER = Path("/run/crewpost")
_LOGIN_SECONDS = 0.05
# A login shell starts from the system's PATH, and the user's own profile is not there to fix it.
_PROFILES = (".profile", ".zprofile")

_numbers = itertools.count()


class Access(NamedTuple):
    """What one sandbox may reach, besides its workspace and the user's toolchains."""

    secrets: Sequence[str] = ()
    """The variables that it gets although they look like secrets."""
    readable: Sequence[Path] = ()
    ports: Sequence[Destination] = ()
    """Ports of the user's machine that appear inside. A connection still needs permission."""
    team_tools: Destination | None = None
    has_whole_network: bool = False
    agent: AgentNeeds = AgentNeeds()
    agent_storage: Path | None = None
    """Where the agent's own folders are kept."""


class Sandbox:
    """Confines commands while it is open. Each command gets namespaces of its own."""

    def __init__(
        self,
        storage: SandboxStorage,
        access: Access,
        outside: Mapping[str, str],
        permit: Permit,
        run_command: RunCommand | None = None,
    ) -> None:
        """`outside` are the variables that the commands would have without a sandbox."""
        self.storage = storage
        self._access = access
        self._folder = storage.workspace.control / f"gateway-{next(_numbers)}"
        self._is_open = False
        self._logins: list[Login] = []
        self._login_keeper: asyncio.Task[None] | None = None

        agent = access.agent
        outside = {**outside, **agent.variables}
        self.variables = self._variables_inside(outside)
        always_allowed = _destinations(agent.providers)
        if access.team_tools:
            always_allowed.insert(0, access.team_tools)
        known = [*always_allowed, *access.ports, *_destinations(agent.servers)]
        known += storage.machine.registries
        ports = [port for port in known if network.is_loopback(port.host)]
        way_out = Network(permit, outside, always_allowed)
        self._gateway = Gateway(way_out, ports, run_command)

    async def __aenter__(self) -> "Sandbox":
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        """No other sandbox of the workspace may be open."""
        self._is_open = True
        mounts = self._mounts()
        self._write_settings(mounts)
        self._logins = [self._login_for(mounts, Path(path)) for path in self._access.agent.logins]
        self._gateway.open(self._folder)
        if self._logins:
            self._synchronize_logins()
            self._login_keeper = asyncio.create_task(self._keep_logins_in_step())

    async def close(self) -> None:
        """The commands must have ended."""
        self._is_open = False
        if self._login_keeper:
            self._login_keeper.cancel()
        for login in self._logins:
            with suppress(OSError):
                login.close()
        # An agent's settings may hold keys, and its folders outlast the run.
        if self._access.agent.copies:
            mounts = self._mounts()
            for path in self._access.agent.copies:
                folders.remove(_stored(mounts, Path(path)))
        folders.remove(self._folder)
        await self._gateway.close()

    def wrap(self, command: Sequence[str], folder: str) -> list[str]:
        """The command that runs `command` inside. Start it in `/`, with `variables`.

        A sandbox that is not open has no network, and serves to look at what is installed.
        """
        machine, access = self.storage.machine, self._access
        filter_file = self.storage.workspace.control / "seccomp"
        if not filter_file.exists():
            filter_file.write_bytes(seccomp.program(os.uname().machine))
        options = [*self._mounts().options(), "--chdir", folder]
        if access.has_whole_network:
            options.append("--share-net")
        has_proxy = self._is_open and not access.has_whole_network
        first_process = [sys.executable, "-I", "-S", init.__file__]
        listeners = [self.variables[client.VARIABLE], self._gateway.addresses if has_proxy else ""]
        return machine.bubblewrap.command(
            options, filter_file, [*first_process, *listeners, *command]
        )

    def outside_path(self, path: str) -> str:
        """For reading a file that the agent keeps in its own folders. Do not trust its content."""
        return str(self._mounts().outside_path(Path(path)))

    def _variables_inside(self, outside: Mapping[str, str]) -> dict[str, str]:
        kept = [*self._access.secrets, *self._access.agent.login_variables]
        inside = variables.without_secrets(outside, kept)
        inside = variables.with_own_temporary_folder(inside)
        if self._access.has_whole_network:
            inside |= variables.of_the_users_proxy(outside)
        else:
            inside = variables.with_our_proxy(inside)
        return inside | {client.VARIABLE: str(_GATEWAY_FOLDER / gateway.SOCKET)}

    def _mounts(self) -> Mounts:
        machine, access = self.storage.machine, self._access
        mounts = machine.mounts()
        mounts.add(machine.checkout, Mount(Kind.HIDDEN))
        mounts.add_exactly(Path(variables.TEMPORARY_FOLDER), Mount(Kind.TEMPORARY))
        if access.has_whole_network:
            mounts.show(Path("/etc/resolv.conf"))
        for path in access.readable:
            mounts.show(path)
        for path in machine.private_folders:
            mounts.hide_if_shown(path)
        for path in machine.import_folders:
            mounts.add_empty_unless_shown(path)
        self.storage.add_to(mounts, with_overlays=self._is_open or not self.storage.stop_occupant)
        if self._is_open:
            mounts.add_exactly(_GATEWAY_FOLDER, Mount(Kind.READ_ONLY, self._folder))
        if access.agent_storage:
            self._add_agents_folders(mounts, access.agent_storage)
        return mounts

    def _add_agents_folders(self, mounts: Mounts, agent_storage: Path) -> None:
        agent, home = self._access.agent, self.storage.machine.home
        # A login's folder is a mount of its own, so that no member can swap that folder for a link.
        own_folders = [*map(Path, agent.folders), *(Path(path).parent for path in agent.logins)]
        own_folders += [
            Path(path).parent for path in agent.copies if not Path(path).is_relative_to(home)
        ]
        for path in own_folders:
            mounts.add(path, Mount(Kind.PRIVATE, place_for(agent_storage, path)))
        for path in map(Path, agent.read_only):
            mounts.show(path)

    def _write_settings(self, mounts: Mounts) -> None:
        machine = self.storage.machine
        profile = f"export PATH={shlex.quote(self.variables.get('PATH', os.defpath))}\n"
        texts = {**machine.home_files, **{machine.home / name: profile for name in _PROFILES}}
        for path, text in texts.items():
            place = mounts.private_place(path)
            # What a set-up or a member has changed in such a file stays.
            if place and not os.path.lexists(place):
                _write_new(place, os.fsencode(text))
        for name, content in self._access.agent.copies.items():
            place = _stored(mounts, Path(name))
            folders.remove(place)
            _write_new(place, content)

    def _login_for(self, mounts: Mounts, path: Path) -> Login:
        agent_storage = self._access.agent_storage
        assert agent_storage
        return Login(path, _stored(mounts, path), place_for(agent_storage, path))

    async def _keep_logins_in_step(self) -> None:
        while True:
            await asyncio.sleep(_LOGIN_SECONDS)
            self._synchronize_logins()

    def _synchronize_logins(self) -> None:
        for login in self._logins:
            # A member can make its own copy unusable, and then only that member is logged out.
            with suppress(OSError):
                login.synchronize()


def _stored(mounts: Mounts, path: Path) -> Path:
    place = mounts.private_place(path)
    if place is None:
        raise BadInput(
            f"The sandbox needs its own {path}, but shows your folder there.",
            "Take that folder out of `mounts` and PATH, or set sandbox = false.",
        )
    return place


def _write_new(path: Path, content: bytes) -> None:
    with open(path, "xb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)


def _destinations(urls: Sequence[str]) -> list[Destination]:
    return [destination for url in urls if (destination := Destination.from_url(url))]
