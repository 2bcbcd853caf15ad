"""--set, --do, -q, --family, sample -e, mpe -q and fit."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import pearlnet as pn
from pearlnet.cli import main


def cli(line, *more):
    return CliRunner().invoke(main, [*line.split(), *map(str, more)])


def test_set_and_do_equal_the_edited_network():
    net = pn.examples.sprinkler()
    name = next(name for name in net if len(net[name].parents) == 2)
    table = net[name].table().copy()
    table[0, 1] = [0.25, 0.75]
    first, second = (net[parent] for parent in net[name].parents)
    root = next(iter(net))
    edited = net.with_table(name, table).with_table(root, [0.3, 0.7]).do({first.name: first.states[0]})
    row = f"{name}[{first.states[0]}, {second.states[1]}]=0.25,0.75"
    done = cli(f"run sprinkler --json --set {root}=0.3,0.7 --do {first.name}={first.states[0]} --set", row)
    for variable, belief in json.loads(done.stdout)["beliefs"].items():
        assert belief == pytest.approx(dict(pn.infer(edited)[variable]))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run flu --set Flu", "NAME=0.3,0.7"),
        ("run flu --set Flu=0.3", "needs 2 numbers"),
        ("run flu --set Flu=a,b", "needs numbers"),
        ("run flu --set Flu=0.3,0.3", "sums to"),
        ("run flu --set Flu[yes]=0.3,0.7", "a row goes by"),
        ("run flu --set Fever=0.3,0.7", "to set one row"),
        ("run flu --do Flu=yes,no", "one state"),
        ("run flu --family Flue", "did you mean 'Flu'"),
        ("run flu -q Myalgia --family Feverr", "did you mean 'Fever'"),
        ("run flu -q Myalgia --explain Feverr", "did you mean 'Fever'"),
        ("run flu --compiled --explain 1", "keeps no log"),
        ("run flu --do Flu", "--do is written NAME=STATE"),
        ("run flu --do Flu=yes --do Flu=no", "--do must give Flu one state"),
        ("explain run.jsonl Flu --set Flu=0.5,0.5", "--set changes a network"),
        ("explain run.jsonl Flu --do Flu=yes", "--do changes a network"),
        ("node Flu.node --run ward --do Flu=yes", "does not go with node files"),
        ("fit flu missing.csv -o out.txt", "suffix"),
    ],
)
def test_bad_input(line, words):
    done = cli(line)
    assert done.exit_code == 2
    assert words in done.stderr


def test_a_query_does_less_work_and_may_ask_for_a_family():
    whole = json.loads(cli("run flu --json").stdout)
    part = json.loads(cli("run flu --json -q Flu --family Fever").stdout)
    assert part["messages"] < whole["messages"]
    assert part["beliefs"] == {"Flu": pytest.approx(whole["beliefs"]["Flu"])}
    np.testing.assert_allclose(
        part["families"]["Fever"]["belief"], pn.infer(pn.examples.flu()).family("Fever")
    )
    assert "BEL(" in cli("run flu --family Fever").stdout


def test_families_between_commas_and_of_a_factor(tmp_path):
    assert list(json.loads(cli("run flu --json --family Temp,Fever").stdout)["families"]) == ["Temp", "Fever"]
    (tmp_path / "pair.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    done = cli("run --json -q 0 --family f(0,1)", tmp_path / "pair.uai")
    belief = json.loads(done.stdout)["families"]["f(0,1)"]["belief"]
    np.testing.assert_allclose(belief, [[0.1, 0.2], [0.3, 0.4]])


def test_sample_and_mpe():
    heading, *rows = cli("sample flu -n 20 -e Temp=high").stdout.splitlines()
    assert {row.split(",")[heading.split(",").index("Temp")] for row in rows} == {"high"}
    best = pn.most_probable(pn.examples.flu(), {"Temp": "high"}, variables=["Flu"])
    assert json.loads(cli("mpe flu -e Temp=high -q Flu --json").stdout)["states"] == best.states


def test_fit(tmp_path):
    cases = tmp_path / "cases.csv"
    out = tmp_path / "fitted.bif"
    cases.write_text("Ward 3\nid;flu;Temp\n1;YES;high\n\n2;no;NA\n3;no;low\n4;no;\n")
    assert "--blank 'NA'" in cli("fit flu", cases, "-o", out).stderr
    assert not out.exists()
    done = cli("fit flu --blank NA --json", cases, "-o", out)
    assert json.loads(done.stdout)["status"] == "converged"
    assert pn.load(out)["Flu"].table()[pn.load(out)["Flu"].index("yes")] == pytest.approx(0.25)
    assert cli("fit flu --blank NA --max-rounds 1", cases, "-o", out).exit_code == 3
    assert "also an input" in cli("fit flu", cases, "-o", cases).stderr
