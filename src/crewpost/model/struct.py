"""The base of typed events and stored records: a frozen value whose fields are its annotations.

It stands in for `dataclasses` and `msgspec`, which the rest of crewpost uses. Every one-shot
command defines about a hundred of these classes, and with either library such a command takes half
as long again. Type checkers treat a subclass as a frozen dataclass.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NoReturn, Self, dataclass_transform, get_origin


@dataclass_transform()
class Struct:
    """A value with named fields, which is compared by those fields and never changes."""

    json_names: ClassVar[dict[str, str]] = {}
    """Each field, in order, with the name that it has in JSON."""
    field_defaults: ClassVar[dict[str, Any]] = {}

    _positional_fields: ClassVar[tuple[str, ...]] = ()
    _fields_with_mutable_default: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(
        cls, *, frozen: Literal[True], kw_only: bool = False, rename: Mapping[str, str] = {}
    ) -> None:
        """`frozen` is for type checkers. `rename` gives fields other names in JSON."""
        declared = [name for name, hint in cls.__annotations__.items() if not _is_class_var(hint)]
        if not kw_only:
            added = [name for name in declared if name not in cls.json_names]
            cls._positional_fields = (*cls._positional_fields, *added)
        cls.json_names = cls.json_names | {name: rename.get(name, name) for name in declared}

        own_defaults = {name: vars(cls)[name] for name in declared if name in vars(cls)}
        cls.field_defaults = cls.field_defaults | own_defaults
        cls._fields_with_mutable_default = tuple(
            name for name, value in cls.field_defaults.items() if isinstance(value, dict | list)
        )

    def __init__(self, *positional: Any, **named: Any) -> None:
        if len(positional) > len(self._positional_fields):
            raise TypeError(f"{type(self).__name__} was given too many positional arguments")
        values = self.field_defaults.copy()
        for name in self._fields_with_mutable_default:
            values[name] = values[name].copy()
        values.update(zip(self._positional_fields, positional, strict=False), **named)
        self._set_fields(values)

    def replace(self, **changes: Any) -> Self:
        """A copy in which these fields have other values."""
        copy = object.__new__(type(self))
        copy._set_fields(vars(self) | changes)
        return copy

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.json_names)
        return f"{type(self).__name__}({fields})"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is frozen, so use replace({name}=...)")

    def _set_fields(self, values: dict[str, Any]) -> None:
        if values.keys() != self.json_names.keys():
            name = min(values.keys() ^ self.json_names.keys())
            fault = "needs the field" if name in self.json_names else "has no field"
            raise TypeError(f"{type(self).__name__} {fault} {name!r}")
        object.__setattr__(self, "__dict__", values)


def _is_class_var(hint: object) -> bool:
    origin: object = get_origin(hint)
    return origin is ClassVar
