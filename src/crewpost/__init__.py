"""Run teams of coding agents on one task board, with mail that is never lost."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # not from `typing`: a hook has no time to import that
if TYPE_CHECKING:
    from crewpost.api import *  # noqa: F403
else:

    def __getattr__(name):
        import importlib

        api = importlib.import_module("crewpost.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'crewpost' has no attribute {name!r}")
        return getattr(api, name)
