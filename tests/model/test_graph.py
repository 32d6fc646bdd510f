import pytest
from hypothesis import given
from hypothesis import strategies as st

from crewpost.errors import BadInput
from crewpost.model import drawing, graph, task_file


def board(edges, **records):
    return {
        name: task_file.read(
            name, {"subject": name, "blockedBy": after} | records.get(f"t{name}", {}), {}
        )
        for name, after in edges.items()
    }


def test_the_critical_path_is_the_longest_chain_still_to_do():
    edges = {"1": [], "2": ["1"], "3": ["2"], "4": [], "5": ["3", "4"], "6": ["4"]}
    assert [t.id for t in graph.critical_path(board(edges))] == ["1", "2", "3", "5"]
    done = {f"t{name}": {"status": "completed"} for name in "123"}
    assert [t.id for t in graph.critical_path(board(edges, **done))] == ["4", "5"]


def test_a_chain_too_long_for_recursion_is_fine():
    tasks = board({str(n): [str(n - 1)] for n in range(1, 20_001)})
    assert len(graph.critical_path(tasks)) == 20_000
    with pytest.raises(BadInput, match="1 after 20000 after 19999"):
        graph.refuse_cycle("1", ["20000"], tasks.get)


@given(st.lists(st.tuples(st.sampled_from("12345"), st.sampled_from("12345"))))
def test_a_new_dependency_is_refused_exactly_when_it_closes_a_cycle(pairs):
    edges = {name: [] for name in "12345"}
    for name, blocker in pairs:
        extended = edges | {name: [*edges[name], blocker]}
        try:
            graph.refuse_cycle(name, [blocker], board(edges).get)
        except BadInput:
            with pytest.raises(BadInput):
                graph.in_order(extended)
        else:
            edges = extended
            assert len(graph.in_order(edges)) == 5


def test_a_subject_stays_text_in_every_drawing():
    tasks = board({"1": [], "2": ["1"]}, t1={"subject": 'a"]; t9 \\\n<b>'})
    assert drawing.as_text(tasks).splitlines() == [
        '* #1 a"]; t9 \\ <b> (ready)',
        "* #2 2 (blocked) <- #1",
    ]
    assert drawing.as_mermaid(tasks).splitlines()[1::2] == [
        '  t1["#35;1 a#34;#93;#59; t9 #92; #60;b#62; #40;ready#41;"]',
        "  t1 --> t2",
    ]
    assert '  t1 [label="#1 a\\"]; t9 \\\\ <b> (ready)"];' in drawing.as_dot(tasks)
    assert "  t1 -> t2;" in drawing.as_dot(tasks)
