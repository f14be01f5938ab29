"""Files of triples, the facts that an agent reads from them, and `knowledgeaware`."""

import json
from pathlib import Path

import pytest

import textenv
from jaxsafe import InputError
from textenv.agents.knowledge import triples
from textenv.agents.knowledge.graph import Graph
from textenv.agents.knowledge.triples import BUNDLED, read_triples
from textenv.cli import main

TWO = [(("ice", "cream"), ("is",), ("food",)), (("key",), ("used", "for"), ("locks",))]


@pytest.fixture
def program():
    return main


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "kb.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_triples(path)

    return read


def facts(graph, *commands):
    return [" ".join(fact) for fact in graph.facts(commands)]


@pytest.mark.parametrize(
    "text",
    [
        "ice cream\tis a\tfood\nkey\tused for\tlocks",
        '\ufeffSubject,Predicate,Object\r\n"Ice, cream",is a,food\r\n,,\r\nkey,used for,locks,\r\n',
        "My facts, 2026\n\nid;tail;head;relation\n1;food;ice cream;is a\n2;locks;key;used for\n",
        "# one, two, three\nice_cream IsA food\nkey  UsedFor  locks\nkey UsedFor locks\n",
        "IsA\tice cream\tfood\t1.0\nUsedFor\tkey\tlocks\t2\n",
        "| head | relation | tail |\n|--|--|--|\n| ice cream | is a | food |\n|key|used for|locks|",
        "/c/en/ice_cream/n,/r/IsA,/c/en/food\r/c/en/key,/r/UsedFor,/c/en/locks\r",
        '/a/[1,2,3]\t/r/IsA\t/c/en/ice_cream/n/wn\t/c/en/food\t{"a": 1, "b": 2, "c": 3}\n'
        "/a/[1,2,3]\t/r/IsA\t/c/fr/glace\t/c/en/food\t{}\n"
        "/a/[1,2,3]\t/r/ExternalURL\t/c/en/key\thttp://example.org/key\t{}\n"
        "/a/[1,2,3]\t/r/UsedFor\t/c/en/key\t/c/en/locks\t{}\n",
    ],
)
def test_triples_as_people_have_them(read, text):
    assert read(text) == TWO


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("key,is,tool\n\nkey,is\n", "line 3: needs a head, a relation and a tail"),
        ("key,is,small, shiny\n", "line 1: has a cell too many, 'shiny'"),
        ("key,is,tool\nkey,,tool\n", "line 2: the relation needs 1 to 32 words"),
        ("key,is," + "long " * 33, "line 1: the tail needs 1 to 32 words"),
        ("key,is,tool\ncafé,is,room".encode("cp1252"), "line 2: is not UTF-8"),
        ("head,relation,tail\n", "has no English triple"),
        ("", "has no English triple"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"kb\.txt: {message}"):
        read(content)


def test_too_many_triples_are_refused(read, monkeypatch):
    monkeypatch.setattr(triples, "MAX_TRIPLES", 1)
    with pytest.raises(InputError, match="line 2: is past the limit of 1 triples"):
        read("key,is,tool\nmop,is,tool\n")


def test_a_command_brings_the_facts_of_its_longest_names(read):
    graph = Graph(read("oven,is,hot\noven glove,is,gear\nbox,is,open\nbox,has,lid\ntake,is,verb"))
    assert facts(graph, "take red oven gloves from box", "open box", "look") == [
        "box is open",
        "oven gloves is gear",
        "box has lid",
    ]
    assert facts(Graph.from_array(graph.to_array()), "open oven") == ["oven is hot"]


def test_facts_are_bounded_and_no_name_crowds_out_another(read):
    graph = Graph(read("".join(f"x{i},has,y{j}\n" for i in range(15) for j in range(9))))
    assert facts(graph, "take x0") == ["x0 has y0", "x0 has y1", "x0 has y2", "x0 has y3"]
    found = facts(graph, *(f"take x{i}" for i in range(15)))
    assert found == [*(f"x{i} has y0" for i in range(15)), "x0 has y1"]


def test_the_bundled_triples_know_a_household():
    assert "bleach is poison" in facts(Graph(read_triples(BUNDLED)), "take bottle of bleach")


def test_triples_about_nothing_in_the_games_are_refused(command, game_file):
    Path("kb.csv").write_text("comet,is,icy\n")
    status, _, err = command("train", game_file, "--triples", "kb.csv", "--out", "run")
    assert (status, Path("run").exists()) == (2, False)
    assert "kb.csv: no triple's head is the name of a thing in the training games" in err


@pytest.mark.heavy
def test_a_run_keeps_its_triples_even_for_names_that_it_never_met(command, game_file):
    Path("kb.csv").write_text("fridge,keeps,chilly\nicebox,keeps,chilly\n")
    train = ["train", game_file, "--agent", "knowledgeaware", "--hidden_size", 2, "--steps", 64]
    train += ["--batch_size", 2, "--max-steps", 4, "--episodes", 1, "--out", "run", "--json"]
    status, out, err = command(*train, "--triples", "kb.csv")
    assert status == 0, err
    assert "its instance.triples is" in command(*train, "--resume")[2]

    Path("kb.csv").unlink()
    again = json.loads(command("evaluate", "run", "--episodes", 1, "--json")[1])
    assert again["seeds"] == json.loads(out)["seeds"]
    agent = textenv.load_agent("run")
    assert "chilly" in agent.words
    assert facts(agent.graph, "open icebox") == ["icebox keeps chilly"]
