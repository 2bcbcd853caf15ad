import csv
import json
import math
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import pearlnet as pn
from pearlnet.cli import main

RULES = """
rules = [{ if = "flu", then = "fever", cf = 0.8 }, { if = "cold", then = "fever", cf = 0.3 }]
facts = { flu = 0.6 }
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_mpe():
    best = json.loads(run("mpe rain -e Wet=yes --json"))
    assert best.pop("status") == "exact"
    assert best == {"states": {"Rain": "yes", "Wet": "yes"}, "log_probability": pytest.approx(math.log(0.36))}
    assert run("mpe rain -e Wet=yes") == "Rain  yes\nWet   yes  observed\njoint probability 0.36\n"


def test_dsep():
    assert run("dsep flu Flu,Myalgia Pneumonia") == "d-separated\n"
    assert run("dsep flu Flu Pneumonia -g Temp") == "not d-separated: Flu -> Fever <- Pneumonia\n"
    assert json.loads(run("dsep flu Myalgia Temp --given 'Flu, Fever' --json")) == {
        "separated": True,
        "path": None,
    }


def test_eliminate():
    line = "eliminate elimination X2 -e X4=yes --order X3,X1 --trace"
    assert run(line).startswith("sum out X3")
    assert "yes  0.138065" in run(line)
    found = json.loads(run(f"{line} --json"))
    assert (found["order"], found["table"][0]) == (["X3", "X1"], pytest.approx(0.138065, abs=1e-6))


def test_sample_writes_what_the_library_draws():
    assert list(csv.DictReader(run("sample flu -n 20 --seed 4").splitlines())) == pn.sample(
        pn.examples.flu(), 20, seed=4
    )
    assert run("sample rain -n 0") == "Rain,Wet\n"


def test_odd_names_survive_and_stay_text():
    net = pn.Network()
    net.add("a, b", ["=1+1", "\x1b[2J"], cpt=[0.5, 0.5])
    net.add("雨=x", ['say "y"'], ["a, b"], [[1], [1]])
    pn.save(net, "odd.bif")
    run("sample odd.bif -n 9 -o cases.csv")
    assert "\n=" not in Path("cases.csv").read_text()
    assert [row["status"] for row in csv.DictReader(run("run odd.bif --cases cases.csv").splitlines())] == [
        "exact"
    ] * 9
    assert run("dsep odd.bif 'a, b' 雨=x") == "not d-separated: a, b -> 雨=x\n"
    assert "\x1b" not in run("eliminate odd.bif 'a, b' --trace") + run("mpe odd.bif -e 'a, b=\x1b[2J'")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_certainty(encoding):
    Path("rules.toml").write_text(RULES, encoding, newline="\r\n")
    assert "fever  0.636  0.48 from 'if flu then fever (0.8)'" in run(
        "certainty rules.toml -f cold=1 -o net.xdsl"
    )
    assert pn.infer(pn.load("net.xdsl"))["fever"]["yes"] == pytest.approx(0.636)
    assert json.loads(run("certainty rules.toml --json"))["certainty"]["fever"] == pytest.approx(0.48)


@pytest.mark.parametrize(
    ("block", "evidence", "name", "state", "chance"),
    [
        (2, {"Offer": "yes"}, "Mail", "spam", 0.28 / 0.34),
        (3, {"Umbrella0": "seen"}, "Rain0", "yes", 0.9 / 1.1),
    ],
)
def test_build_from_the_descriptions_in_its_help(block, evidence, name, state, chance):
    Path("model.toml").write_text(run("build --help").split("\n\n")[1:][block])
    run("build model.toml net.bif")
    assert pn.infer(pn.load("net.bif"), evidence)[name][state] == pytest.approx(chance)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", "certainty missing.toml", "cannot read missing.toml"),
        ("rules = [", "certainty in.toml", "as TOML"),
        ('rules = [{ when = "a", then = "b", cf = 1 }]', "certainty in.toml", "unknown field `when`"),
        ('rules = [{ then = "b", cf = 1 }]', "certainty in.toml", "needs one of `if`"),
        ('rules = [{ if_any = ["a", "b"], then = "c", cf = 1 }]', "certainty in.toml -o out.bif", "a or b"),
        (RULES, "certainty in.toml -f cold", "NAME=CF"),
        (RULES, "certainty in.toml -f 0.5", "NAME=CF"),
        (RULES, "certainty in.toml -o in.toml", "also an input"),
        ('model = "tree"', "build in.toml out.bif", "'tree'"),
        ("", "dsep flu Flu Tmp", "did you mean 'Temp'"),
        ("", "eliminate flu Flu --order Flu", "in the query"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(text, line, message):
    Path("in.toml").write_text(text)
    problem = run(line, status=2)
    assert message in problem
    assert problem.count("\n") == 1
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("in.toml", text)]
