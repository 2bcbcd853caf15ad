"""The README's and the docs' examples run, and so do the demos."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
APART = {"mqtt.md", "ray.md"}  # their examples need a broker or a Ray, and run in cluster/
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.M | re.S)

#: By demo: a right answer that its story must reach.
DEMOS = {
    "censoring_node": "threshold 0.1",
    "chain_tree_polytree": "exact",
    "d_separation": "Given C, B and D are separated",
    "decaying_priority": "decaying: converged",
    "decoding": "and 0.00% stay so",
    "denoising": "and 1% stay so",
    "explaining_away": "P(Sprinkler) = 0.208791",
    "flu": "P(Flu) rises from 0.100 to 0.656",
    "hidden_markov_model": "0.883",
    "inside_asyncio": "P(Flu) = 0.655768",
    "lossy_sensors": "incomplete",
    "lying_node": "The message from Fever to Flu is not",
    "moving_target": "censored below 0.02",
    "naive_bayes": "P(spam) = 0.921",
    "noisy_or_and_certainty": "P = 0.106905",
    "one_loop_four_ways": "sampled",
    "oscillation": "0.639173",
    "over_a_socket": "'yes': 0.75",
    "residual_splash": "converged at the same fixed point",
    "textbook_node": "it is exact too: P(Flu) = 0.655768",
    "variable_elimination": "= 0.138065",
    "your_own_loop": "'yes': 0.655768",
}


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if EXAMPLE.search(p.read_text()) and p.name not in APART],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    """Python blocks share one namespace. In console blocks, the lines after a `$` are commands."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for command in re.findall(r"^\$ (pearlnet .*)", code.replace("\\\n", " "), re.M):
            arguments = shlex.split(command, comments=True)
            done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
            assert done.returncode in (0, 3), f"{command}: {done.stderr}"  # 3: ran, but did not settle


def test_quoted_source_is_what_the_package_holds():
    quotes = [
        q
        for page in PAGES
        for q in re.findall(r"^```py\n# (pearlnet/\S+)\n(.*?)^```", page.read_text(), re.M | re.S)
    ]
    assert quotes
    for path, quote in quotes:
        assert " ".join(quote.split()) in " ".join((ROOT / path).read_text().split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("demo", sorted(ROOT.glob("demos/*.py")), ids=lambda demo: demo.stem)
def test_demos_tell_their_story(demo, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(demo), run_name="__main__")
    assert DEMOS[demo.stem] in capsys.readouterr().out
