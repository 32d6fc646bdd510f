"""Leave a team of coding agents with a backlog, and get back a branch that passed your tests."""

__version__ = "0.2.0"

# This is not imported from `typing`, because a hook has no time for that import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from crewpost.api import *  # noqa: F403
else:

    def __getattr__(name):
        import importlib

        api = importlib.import_module("crewpost.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'crewpost' has no attribute {name!r}")
        return getattr(api, name)
