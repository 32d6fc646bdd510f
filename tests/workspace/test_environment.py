"""Commands in a workspace see its code, and their installs leave the user's environment alone."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from crewpost.errors import BadInput
from crewpost.workspace.environment import Redirection, UserEnvironment
from support import packages
from support.developer import Developer, Workspace

SETUPTOOLS = 'requires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"'
HATCHLING = 'requires = ["hatchling"]\nbuild-backend = "hatchling.build"'
LAYOUTS = {
    "setuptools-src": ("src/calc", SETUPTOOLS),
    "setuptools-finder": ("calc", SETUPTOOLS),
    "hatchling-flat": ("calc", HATCHLING),
    "hatchling-finder": ("src/calc", f"{HATCHLING}\n[tool.hatch.build]\ndev-mode-exact = true"),
}
IGNORED = "__pycache__/\n.venv/\n*.egg-info/\nbuild/\n*.so\n_version.py\n.env\n"
# With -P, Python does not find a flat package merely because it is in the current folder.
CALL_CALC = "-P -c 'import calc; calc.main()'"


def printing(text):
    return f"def main():\n    print({text!r})\n"


def calc(layout="setuptools-src"):
    package, build_system = LAYOUTS[layout]
    return {
        ".gitignore": IGNORED,
        "pyproject.toml": '[project]\nname = "calc"\nversion = "1.0"\nscripts.calc = "calc:main"\n'
        f"[build-system]\n{build_system}\n",
        f"{package}/__init__.py": printing("checkout"),
        f"{package}/extra.py": "",
    }


@pytest.fixture
def user(tmp_path):
    return Developer(tmp_path / "Zoë Doe", tmp_path / "bin")


@pytest.fixture
def start(user, tmp_path):
    """Makes the workspace. From then on, nothing of the user's may change."""
    before = {}

    def start(package="src/calc", has_setup=False):
        before.update(user.state())
        workspace = Workspace(user, tmp_path / "the workspace", has_setup=has_setup)
        if package is not None:
            workspace.write({f"{package}/__init__.py": printing("work")})
        return workspace

    yield start
    assert user.state() == before


@pytest.fixture
def editable(user):
    """The user has calc installed for editing, in an active .venv inside the checkout."""
    user.commit(calc())
    user.activate(user / ".venv")
    user.run("uv pip install -e .")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_to_start_python_imports_the_work(user, start, layout):
    package = LAYOUTS[layout][0]
    user.commit(calc(layout))
    user.activate(user / ".venv")
    user.run("uv pip install editables -e .")
    workspace = start(package)

    for command in (
        "calc",
        f"python {CALL_CALC}",
        f"python3 -I {CALL_CALC}",
        "PYTHONPATH=other calc",
        ".venv/bin/calc",
        ". .venv/bin/activate; calc",
        '"$CHECKOUT/.venv/bin/calc"',
    ):
        assert workspace.run(command) == "work", command

    workspace.write({f"{package}/__init__.py": "this is no Python!"})
    assert "SyntaxError" in workspace.fails("calc")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_the_task_deleted_cannot_be_imported_from_the_checkout(user, start, layout):
    package = LAYOUTS[layout][0]
    user.commit(calc(layout))
    user.activate(user.root / "environment")
    user.run("uv pip install editables -e .")
    workspace = start(package)

    for module, path in (("calc.extra", f"{package}/extra.py"), ("calc", package)):
        workspace.run(f"python -P -c 'import {module}'; rm -r {path}")
        for python in ("python", f"'{user.root}/environment/bin/python'"):
            assert "NotFoundError" in workspace.fails(f"{python} -P -c 'import {module}'")


@pytest.mark.parametrize(
    "setup",
    [
        "pip install -e .",
        "uv pip install -e .",
        "uv pip install .",
        "uv sync",
        "uv run calc",
        "uv venv; uv pip install -e .",
        "python -m venv .venv; .venv/bin/python -m pip install -e .",
    ],
)
def test_a_setup_installs_the_work_for_the_workspace_alone(user, editable, start, setup):
    if "uv" not in setup:
        user.run("uv pip install pip")
    workspace = start(has_setup=True)
    manifest = calc()["pyproject.toml"].replace("scripts.calc", "scripts.calc2")
    workspace.write({"pyproject.toml": manifest})

    workspace.run(setup)

    assert workspace.run("calc2; .venv/bin/calc2") == "work\nwork"


def test_an_install_by_real_pip_is_redirected_and_cannot_be_uninstalled(user, start):
    user.commit(calc("setuptools-finder"))
    user.activate(user.root / "environment")
    user.run("uv pip install pip; pip install -e .")
    workspace = start("calc")

    workspace.run("pip uninstall --yes calc; uv pip uninstall calc")

    assert workspace.run("calc") == "work"


@pytest.mark.parametrize(
    "setup", ["uv venv; uv pip install -e .", "python -m venv .venv --without-pip; uv sync"]
)
def test_a_setup_makes_its_own_environment_when_the_users_is_not_active(user, start, setup):
    user.commit(calc())
    user.run("uv sync")
    workspace = start(has_setup=True)
    assert not (workspace / ".venv").exists()

    workspace.run(setup)

    assert workspace.run(".venv/bin/calc") == "work"


def test_without_a_setup_an_inactive_environment_is_at_its_place_in_the_workspace(user, start):
    user.commit({f"server/{name}": text for name, text in calc().items()})
    user.run("cd server; uv sync")
    workspace = start("server/src/calc")

    assert workspace.run("server/.venv/bin/calc") == "work"
    assert workspace.run("cd server; uv run calc") == "work"
    assert "server/.venv" in workspace.redirection.made


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON", None])
def test_an_interpreter_that_is_no_virtual_environment_gets_a_layer(user, start, variable):
    user.commit(calc())
    user.run("uv pip install --system -e .")
    if variable is not None:
        user.variables[variable] = str(user.system)
    workspace = start()
    assert workspace.run("calc") == "work"

    workspace.run("uv pip install --system iniconfig; python -c 'import iniconfig'")
    workspace.run("uv pip install -e .; uv sync")

    assert workspace.run("calc") == "work"


@pytest.mark.parametrize("setting", ["UV_SYSTEM_PYTHON", "UV_PIP_SYSTEM_PYTHON", "uv.toml"])
def test_uv_installs_into_the_layer_though_it_is_set_to_use_the_system(user, start, setting):
    if setting == "uv.toml":
        user.write({"uv.toml": "pip.system = true"})
    else:
        user.variables[setting] = "1"
    user.commit(calc())

    start().run("uv pip install iniconfig; python -c 'import iniconfig'")


def test_an_install_in_the_user_site_is_redirected(user, start):
    user.commit(calc("hatchling-flat"))
    user.put_on_path(user.root / "local/bin")
    user.run('uv pip install --prefix "$PYTHONUSERBASE" -e .')
    assert user.run("calc") == "checkout"

    assert start("calc").run("PYTHONPATH= calc") == "work"


def test_pip_reaches_the_layer_when_only_another_environment_has_pip(user, editable, start):
    user.run(f"uv pip install --python '{user.system}/bin/python' pip")
    workspace = start()

    workspace.run("pip install iniconfig; python -c 'import iniconfig'")

    refusal = workspace.fails(f"'{user.system}/bin/python' -m pip install pluggy")
    assert "virtualenv" in refusal


def test_installs_go_to_the_layer_when_a_command_names_the_users_environment(user, editable, start):
    user.run("uv pip install pip")
    workspace = start()

    workspace.run('"$CHECKOUT/.venv/bin/pip" install iniconfig')
    workspace.run('. "$CHECKOUT/.venv/bin/activate"; python -m pip install pluggy')
    workspace.run('. "$CHECKOUT/.venv/bin/activate"; uv pip install editables')

    for python in ("python", '"$CHECKOUT/.venv/bin/python"'):
        workspace.run(f"{python} -c 'import iniconfig, pluggy, editables'")


def test_a_link_to_the_users_environment_runs_the_work_and_takes_no_install(user, start):
    user.commit(calc())
    user.run("uv venv; uv pip install pip -e .")
    workspace = start(has_setup=True)

    workspace.run('ln -s "$CHECKOUT/.venv" .venv')

    assert workspace.run(".venv/bin/calc") == "work"
    for command in ("uv sync", ".venv/bin/pip install -e ."):
        assert "is a link to the user's own Python environment" in workspace.fails(command)


def test_an_environment_that_was_made_among_tracked_files_replaces_none_of_them(user, start):
    user.commit({f"server/{name}": text for name, text in calc().items()})
    user.activate(user / "server")
    user.run("uv pip install -e server")
    workspace = start("server/src/calc")

    assert workspace.run("calc") == "work"
    assert (workspace / "server/pyproject.toml").exists()


def test_a_build_by_pip_does_not_see_the_users_packages(user, editable, start):
    user.run("uv pip install pip iniconfig")
    workspace = start()
    workspace.write({"setup.py": "import iniconfig"})

    assert "No module named 'iniconfig'" in workspace.fails("pip install -e .")


@pytest.mark.parametrize("layout", ["setuptools-src", "setuptools-finder"])
@pytest.mark.parametrize("origin", ["checkout", "wheel"])
def test_the_work_wins_over_a_copy_that_the_user_installed(user, start, layout, origin):
    user.commit(calc(layout))
    user.activate(user.root / "environment")
    if origin == "wheel":
        user.run("uv build --wheel --out-dir ..; uv pip install ../calc-*.whl")
    else:
        user.run("uv pip install .")
    workspace = start(LAYOUTS[layout][0])

    if origin == "wheel":
        workspace.run("uv pip install -e .")

    assert workspace.run("calc") == "work"


def test_an_environment_that_is_on_no_path_imports_the_work(user, start):
    user.commit(calc("setuptools-finder"))
    user.run("uv venv ../hidden; uv pip install --python ../hidden -e .")

    assert start("calc").run(f"'{user.root}/hidden/bin/calc'") == "work"


def test_an_editable_install_of_another_project_stays_where_it_is(user, start):
    user.commit({".gitignore": "vendor/\n", "main.py": ""})
    user.write({f"vendor/{name}": text for name, text in calc("setuptools-finder").items()})
    user.activate(user.root / "environment")
    user.run("uv pip install -e vendor")

    assert start(None).run("calc") == "checkout"


def test_the_users_own_start_up_files_still_run(user, editable, start):
    [site_packages] = (user / ".venv").glob("lib/*/site-packages")
    (site_packages / "greeting.pth").write_text("import sys; sys.greeting = 'hello'\n")
    user.write({"../vendor/sitecustomize.py": "print('customized')"})
    user.variables["PYTHONPATH"] = str(user.root / "vendor")

    assert start().run("python -c 'import sys; print(sys.greeting)'") == "customized\nhello"


def test_another_call_drops_what_was_installed_and_gives_the_same_answer(editable, start):
    workspace = start()
    first = workspace.redirection
    workspace.run("uv pip install iniconfig; python -c 'import iniconfig'")

    workspace.redirect()

    assert workspace.redirection == first
    assert "ModuleNotFoundError" in workspace.fails("python -c 'import iniconfig'")
    assert workspace.run("calc") == "work"


def test_a_layer_that_a_command_removed_or_replaced_costs_the_user_nothing(user, editable, start):
    user.run("uv pip install pip")
    workspace = start()

    workspace.run("git clean -xdf; pip install iniconfig")
    assert workspace.run("calc") == "work"

    workspace.run('ln -s "$CHECKOUT/.venv" .venv')
    workspace.redirect()
    workspace.run("uv pip install iniconfig")


def test_workspaces_that_are_made_at_once_each_see_their_own_work(user, editable, tmp_path):
    environment = UserEnvironment(user.folder, user.variables)

    def work(name):
        workspace = Workspace(user, tmp_path / name, environment)
        workspace.write({"src/calc/__init__.py": printing(name)})
        return workspace

    with ThreadPoolExecutor() as pool:
        workspaces = list(pool.map(work, ["ada", "bo", "cy"]))

    assert [workspace.run("calc") for workspace in workspaces] == ["ada", "bo", "cy"]


@pytest.mark.parametrize("layout", ["setuptools-src", "setuptools-finder", "hatchling-flat"])
def test_build_products_are_copied_and_other_ignored_files_are_not(user, start, layout):
    package = LAYOUTS[layout][0]
    user.commit(calc(layout))
    user.activate(user.root / "environment")
    user.run("uv pip install -e .")
    user.write(
        {
            f"{package}/_version.py": "version = '1.0'",
            f"{package}/native.abi3.so": "",
            f"{package}/extra.abi3.so": "This was compiled from extra.py, and would hide it.",
            f"{package}/.env": "KEY=dummy",
            f"{package}/draft.py": "",
        }
    )
    workspace = start(package)

    workspace.run("python -P -c 'import calc._version, calc.extra'")
    made = [path for path in workspace.redirection.made if ".egg-info/" not in path]
    assert made == [f"{package}/_version.py", f"{package}/native.abi3.so"]
    assert not (workspace / package / ".env").exists()

    workspace.run(f"rm -r {package}")
    workspace.redirect()
    assert not (workspace / package).exists()


def test_code_in_the_checkouts_build_folder_is_never_imported(user, start):
    user.commit(calc())
    user.activate(user / ".venv")
    user.run("uv pip install -e . --config-setting editable_mode=strict")
    workspace = start()

    assert "ModuleNotFoundError" in workspace.fails("calc")
    assert workspace.run("uv pip install -e .; calc") == "work"


def test_a_meson_project_is_built_in_the_workspace_and_not_taken_from_the_checkout(user, start):
    meson = 'requires = ["meson-python"]\nbuild-backend = "mesonpy"'
    user.commit(
        calc()
        | {
            "pyproject.toml": calc()["pyproject.toml"].replace(SETUPTOOLS, meson),
            "meson.build": "project('calc')\nimport('python').find_installation()"
            ".install_sources('src/calc/__init__.py', subdir: 'calc')",
        }
    )
    user.activate(user / ".venv")
    user.run("uv pip install meson-python ninja; uv pip install --no-build-isolation -e .")
    workspace = start()

    for command in ("calc", '"$CHECKOUT/.venv/bin/calc"'):
        assert str(workspace / "build") in workspace.fails(command)
    assert workspace.run("uv pip install --no-build-isolation -e .; calc") == "work"


def test_search_paths_into_the_checkout_lead_to_the_workspace(user, start):
    user.commit(
        {
            ".gitignore": "tools/\n",
            "bin/greet": "#!/bin/sh\necho checkout",
            "bin/old": "#!/bin/sh",
            "lib/words.py": "word = 'checkout'",
            "lib/words.js": "console.log('checkout')",
        }
    )
    user.write({"tools/lint": "#!/bin/sh\necho linted"})
    user.run("chmod +x bin/* tools/*; ln -s checkout ../link")
    user.put_on_path(user.root / "link/bin")
    user.put_on_path(user / "tools")
    user.variables |= {"PYTHONPATH": str(user / "lib"), "NODE_PATH": str(user / "lib")}
    workspace = start(None)

    workspace.run("sed -i.old s/checkout/work/ bin/greet lib/*; chmod +x bin/greet; rm bin/old")

    assert workspace.run("greet; lint") == "work\nlinted"
    assert workspace.run("python -c 'import words; print(words.word)'") == "work"
    assert workspace.run("node -e 'require(\"words\")'") == "work"
    assert "not found" in workspace.fails("old")


def test_a_project_without_python_starts_no_process(user, tmp_path, monkeypatch):
    packages.node_project(user.folder)
    user.commit({})
    user.run("node_modules/.bin/tape 'test/*.js'")
    user.run(f"git clone . '{tmp_path}/workspace'")
    monkeypatch.delattr(subprocess, "Popen")

    environment = UserEnvironment(user.folder, user.variables)
    redirection = environment.redirect(tmp_path / "workspace", tmp_path / "scratch", has_setup=True)

    assert redirection == Redirection({}, [])
    assert not (tmp_path / "scratch").exists()


def test_a_broken_environment_in_the_checkout_stops_nothing(user, start):
    user.commit(calc())
    user.run("uv venv; ln -sf missing .venv/bin/python")

    assert start().redirection.made == []


def test_an_interpreter_that_cannot_make_a_layer_is_named_with_the_remedy(user, start):
    user.commit(calc())
    next(user.system.glob("lib/python*/venv")).unlink()

    with pytest.raises(BadInput, match=r"system/bin/python3 cannot .* No module named venv Make"):
        start()


def test_a_published_packages_tests_judge_the_work(user, start):
    packages.python_project(user.folder)
    user.commit({})
    user.activate(user / ".venv")
    user.run("uv pip install pytest freezegun -e .")
    workspace = start(None)
    assert "passed" in workspace.run("pytest")
    assert workspace.run("git status --porcelain --untracked-files=all -- .venv src") == ""

    workspace.run("sed -i.old s/urlsafe_b64encode/b32encode/ src/itsdangerous/encoding.py")

    assert "1 failed" in workspace.fails("pytest -x")
