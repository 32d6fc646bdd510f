"""A query that is written once, and that each driver spells in its own dialect."""


class Dialect:
    """The ways in which one database's SQL differs from another's."""

    def __init__(self, parameter: str, **keywords: str) -> None:
        """`parameter` shows how a named parameter is written, with `{}` in place of its name."""
        self._parameter = parameter
        self._keywords = keywords

    def __getitem__(self, name: str) -> str:
        return self._keywords[name] if name.isupper() else self._parameter.format(name)


class Query:
    """One SQL statement. In its text, `{name}` is a parameter and `{NAME}` a dialect's keyword."""

    def __init__(self, template: str) -> None:
        self._template = template
        self._spellings: dict[Dialect, str] = {}

    def sql(self, dialect: Dialect) -> str:
        if dialect not in self._spellings:
            self._spellings[dialect] = self._template.format_map(dialect)
        return self._spellings[dialect]


class Read(Query):
    """A query that changes nothing, and so needs no transaction and may be repeated."""


class Append(Query):
    """A query that only adds an event or a message. Several writers may run these at once."""


class Write(Query):
    """A query that changes rows, and so excludes every other writer of its team."""
