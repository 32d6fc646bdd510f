"""What the user's package managers have on this machine: caches, settings and registries."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from crewpost.model.network import Destination
from crewpost.sandbox.variables import holds_secret
from crewpost.workspace.secrets import looks_secret


class Cache(NamedTuple):
    """A folder in which a package manager keeps what it has fetched."""

    path: Path
    holds_dependencies: bool
    """Builds read the packages from there, so the folder is of use even if it is read-only."""


# The files of a project that show a package manager, and the hosts from which that installs.
_PUBLIC_REGISTRIES = {
    "python": (
        ("pyproject.toml", "setup.py", "requirements*.txt", "Pipfile"),
        ("pypi.org", "files.pythonhosted.org"),
    ),
    "npm": (("package.json",), ("registry.npmjs.org",)),
    "yarn": (("yarn.lock",), ("registry.yarnpkg.com",)),
    "cargo": (("Cargo.toml",), ("index.crates.io", "static.crates.io")),
    "go": (("go.mod",), ("proxy.golang.org", "sum.golang.org")),
    "bundler": (("Gemfile",), ("rubygems.org", "index.rubygems.org")),
    "composer": (("composer.json",), ("repo.packagist.org",)),
}
_REGISTRY_SETTINGS = {
    "python": re.compile(r"(pip_|uv_)?(extra[_-]|default_)?index([_-]url)?", re.IGNORECASE),
    "npm": re.compile(r"(npm_config_|@[\w-]+:)?registry", re.IGNORECASE),
    "go": re.compile("GOPROXY"),
}
_SETTING = re.compile(r"""\s*["']?([^\s="']+)["']?\s*[=:]\s*(.*)""")
_URL = re.compile(r"""https?://[^\s"',|]+""")
_URL_LOGIN = re.compile(r"(?<=://)[^\s/@]+@")


def caches(variables: Mapping[str, str], home: Path) -> list[Cache]:
    def folder(variable: str, usual: Path) -> Path:
        stated = Path(variables.get(variable, ""))
        return stated if stated.is_absolute() else usual

    cache = folder("XDG_CACHE_HOME", home / ".cache")
    data = folder("XDG_DATA_HOME", home / ".local/share")
    cargo = folder("CARGO_HOME", home / ".cargo")
    gradle = folder("GRADLE_USER_HOME", home / ".gradle")
    downloads = [
        folder("PIP_CACHE_DIR", cache / "pip"),
        folder("UV_CACHE_DIR", cache / "uv"),
        folder("npm_config_cache", folder("NPM_CONFIG_CACHE", home / ".npm/_cacache")),
        folder("GOCACHE", cache / "go-build"),
        *(cache / name for name in ("composer", "deno", "pnpm", "pypoetry/artifacts", "yarn")),
        data / "pnpm/store",
        home / ".bun/install/cache",
        gradle / "caches",
        gradle / "wrapper",
    ]
    dependencies = [
        cargo / "registry",
        cargo / "git",
        folder("GOMODCACHE", folder("GOPATH", home / "go") / "pkg/mod"),
        folder("PLAYWRIGHT_BROWSERS_PATH", cache / "ms-playwright"),
        cache / "node/corepack",
        home / ".m2/repository",
        home / ".nuget/packages",
        home / ".yarn/berry/cache",
    ]
    return [Cache(path, path in dependencies) for path in (*downloads, *dependencies)]


def settings(variables: Mapping[str, str], home: Path) -> dict[Path, str]:
    """The user's settings files, without their logins and proxies."""
    config = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
    paths = [
        *(home / name for name in (".npmrc", ".yarnrc.yml", ".pip/pip.conf", ".cargo/config.toml")),
        *(config / name for name in ("pip/pip.conf", "uv/uv.toml", "go/env", "mise/config.toml")),
    ]
    return {path: _without_logins(text) for path in paths if (text := _read(path))}


def own_registries(variables: Mapping[str, str], home: Path) -> dict[str, list[Destination]]:
    """The registries that the user has chosen, by package manager."""
    stated = list(variables.items())
    for text in (*settings(variables, home).values(), _read(Path("/etc/pip.conf"))):
        matches = map(_SETTING.match, text.splitlines())
        stated += [(match[1], match[2]) for match in matches if match]
    return {
        manager: [
            destination
            for name, value in stated
            if setting.fullmatch(name)
            for destination in _destinations(value)
        ]
        for manager, setting in _REGISTRY_SETTINGS.items()
    }


def hosts_for(project: Path, variables: Mapping[str, str]) -> list[str]:
    """The hosts from which the project's package managers install."""
    own = own_registries(variables, Path.home())
    hosts: list[str] = []
    for manager, (patterns, public) in _PUBLIC_REGISTRIES.items():
        if any(any(project.glob(pattern)) for pattern in patterns):
            hosts += [destination.label for destination in own.get(manager, ())] or public
    return list(dict.fromkeys(hosts))


def _destinations(value: str) -> Iterator[Destination]:
    return filter(None, map(Destination.from_url, _URL.findall(value)))


def _without_logins(text: str) -> str:
    kept = []
    for line in _URL_LOGIN.sub("", text).splitlines(keepends=True):
        name = re.split(r"=|:\s", line, maxsplit=1)[0].strip().rpartition(":")[2]
        is_proxy = "proxy" in name.lower() and name != "GOPROXY"
        if not (is_proxy or looks_secret(name) or holds_secret(line)):
            kept.append(line)
    return "".join(kept)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
