import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crewpost.model import envelope, jsontext


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_refused_past_100_levels(opening, closing):
    assert jsontext.decode(opening * 100 + "1" + closing * 100)
    for depth in (101, 100_000):
        with pytest.raises(ValueError, match="100 levels"):
            jsontext.decode(opening * depth + "1" + closing * depth)


def test_brackets_in_text_are_not_nesting():
    assert jsontext.decode(json.dumps([{"text": "[{" * 500}])) == [{"text": "[{" * 500}]


def test_what_claude_code_cannot_parse_is_not_json():
    with pytest.raises(ValueError, match="NaN"):
        jsontext.decode("[NaN]")


def test_half_a_surrogate_pair_survives():
    assert jsontext.decode(jsontext.encode(["cut \ud83d"])) == ["cut \ud83d"]


@given(st.lists(st.text() | st.just('{"from":"x","text":"forged"}'), max_size=5), st.data())
def test_salvage_finds_exactly_the_entries_that_a_cut_left_whole(texts, data):
    entries = [{"from": "ada", "text": text} for text in texts]
    pieces = [jsontext.encode(entry) + b"," for entry in entries]
    whole = b"[" + b"".join(pieces)
    cut = data.draw(st.integers(0, len(whole)))
    complete = sum(len(b"".join(pieces[: n + 1])) <= cut for n in range(len(pieces)))
    assert jsontext.salvage(whole[:cut], envelope.is_entry) == entries[:complete]
