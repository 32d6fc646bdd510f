"""bubblewrap as other machines have it: too old for overlays, or unable to start."""

import os
import subprocess

from support.agents import TOOLS, required

DEBIAN_12 = "bubblewrap=0.8.0-2+deb12u1"

# apt needs the machine's own settings to reach its mirror. No test gets them.
_OUTSIDE = dict(os.environ)


def make_old(link, *, is_real):
    """Debian may withdraw its old build, so CI imitates that build's refusal."""
    current = link.readlink()
    if is_real:
        link.unlink()
        link.symlink_to(_from_debian())
        return
    refusal = (
        'case "$*" in *--overlay*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1;; esac'
    )
    _replace(link, f'{refusal}\nexec {current} "$@"')


def forbid_namespaces(link):
    _replace(link, 'echo "bwrap: No permissions to create a new namespace" >&2; exit 1')


def _replace(link, script):
    link.unlink()
    link.write_text(f"#!/bin/sh\n{script}\n")
    link.chmod(0o755)


def _from_debian():
    folder = TOOLS / DEBIAN_12.replace("=", "@")
    if not (folder / "usr/bin/bwrap").exists():
        folder.mkdir(parents=True, exist_ok=True)
        download = [required("apt-get"), "download", DEBIAN_12]
        subprocess.run(download, cwd=folder, env=_OUTSIDE, check=True)
        [package] = folder.glob("*.deb")
        subprocess.run([required("dpkg-deb"), "-x", package, folder], env=_OUTSIDE, check=True)
    return folder / "usr/bin/bwrap"
