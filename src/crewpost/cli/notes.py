"""`notes`."""

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, member_of, team_of


def list_notes(options: Options) -> None:
    notes = team_of(options).notes.all()
    text = "\n".join(f"{note.id}, by {note.by}:\n{output.indented(note.text)}" for note in notes)
    output.result(options.json, [note.to_json() for note in notes], text or "There are no notes.")


def add(options: Options) -> None:
    me = member_of(options)
    note = me.team.notes.add(options.text, replaces=options.replaces, by=me.name)
    output.result(options.json, note.to_json(), f"Added note {note.id}.")


def remove(options: Options) -> None:
    me = member_of(options)
    me.team.notes.remove(options.id, by=me.name)
    output.result(options.json, {"id": options.id}, f"Removed note {options.id}.")


COMMANDS = {
    "notes": Command(
        list_notes,
        example='notes add "Dates are UTC."',
        under={
            "list": Command(list_notes, summary="show the notes", example="notes list"),
            "add": Command(
                add,
                argument("text", metavar="TEXT"),
                argument("--replaces", type=int, metavar="ID", help="refused if that note is gone"),
                summary="record a decision",
                example='notes add "Dates are UTC." --replaces 1',
            ),
            "remove": Command(
                remove,
                argument("id", type=int, metavar="ID"),
                summary="drop a note",
                example="notes remove 1",
            ),
        },
    )
}
