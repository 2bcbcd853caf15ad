"""Hugin's NET language, as Hugin, SamIam, UnBBayes, bnlearn, aGrUM and pgmpy write it."""

import re
from functools import partial
from itertools import pairwise

from ..api.network import Network
from ..errors import FormatError
from .draft import Draft, child_fastest, unsupported
from .tokens import Scanner, excerpt, without_brackets, without_comments, words

_COMMENT = r"%[^\n]*+"
_UNBBAYES = re.compile(r"\b(?:tree|UnBBayes\w*+)\s*+=")  # attributes that only it gives a net
_HEAD = 1000  # characters in which to look for those
_GAP = rf"(?:\s++|{_COMMENT})*+"
# The semicolon before a digit is inside one of aGrUM's unquoted intervals, such as [0;1.5[.
_VALUE = rf'(?:[^;"%{{}}]++|"(?:[^"\\]++|\\.)*+"|{_COMMENT}|;(?=[-\d]))*+'
_ITEM = re.compile(
    rf"""{_GAP}(?:(?P<key>[^\s=%{{}}";]++){_GAP}=(?P<value>{_VALUE});
    |(?P<kind>\w++)(?P<header>(?:[^{{}}%=]++|{_COMMENT})*+)\{{
    |(?P<close>\}})|\Z)""",
    re.VERBOSE | re.DOTALL,
)


def read(text: str) -> Network:
    """The network in a .net file. It may be wrapped in one class."""
    scanner = Scanner(text)
    draft = Draft()
    classes = 0
    while (item := scanner.take(_ITEM, "a net, node or potential block")).lastgroup:
        if item["kind"] == "class":
            draft.name = item["header"].strip()
            classes += 1
            if classes > 1:
                raise scanner.error("a file of several classes is not supported; save it as one flat network")
        elif item["kind"]:
            _block(scanner, draft, item["kind"], _plain(item["header"]))
        elif not classes:
            raise scanner.error("expected a net, node or potential block")
        elif (item["key"] or "").startswith("temporal"):
            raise scanner.error(unsupported("the class", "dynamic"))
    if draft.positions and not _UNBBAYES.search(text, 0, _HEAD):  # y grows upwards, except in UnBBayes
        top = max(y for _, y in draft.positions.values())
        draft.positions = {name: (x, top - y) for name, (x, y) in draft.positions.items()}
    return draft.build()


def _block(scanner: Scanner, draft: Draft, kind: str, header: str) -> None:
    line = scanner.line()
    if kind == "net":
        draft.name = " ".join(words(_plain(_attributes(scanner).get("name", ""))))
    elif kind == "potential":
        children, _, parents = without_brackets(header).partition("|")
        if len(names := words(children)) != 1:
            raise scanner.error(f"a potential must be for one node, not {len(names)}")
        attributes = _attributes(scanner)
        if "data" not in attributes:
            why = "; expressions (model_data) are not evaluated" if "model_data" in attributes else ""
            raise FormatError(f"line {line}: {names[0]}: the potential has no data{why}")
        data = without_brackets(re.sub(_COMMENT, "", attributes["data"]))
        draft.define(names[0], words(parents), partial(child_fastest, data), line)
    else:
        if not header:
            raise scanner.error(unsupported("this block", kind))
        *kinds, name = [kind, *header.split()]  # as in "discrete node Rain"
        if "node" in kinds[:-1]:
            raise scanner.error(f"a node's name cannot hold spaces, but found {excerpt(header)}")
        if others := [word for word in kinds if word not in ("discrete", "node")]:
            raise scanner.error(unsupported(name, others[0]))
        attributes = _attributes(scanner)
        draft.declare(name, _states(attributes), line)
        draft.place(name, _plain(attributes.get("position", "")))


def _attributes(scanner: Scanner) -> dict[str, str]:
    attributes: dict[str, str] = {}
    while (item := scanner.take(_ITEM, "name = value; or }")).lastgroup == "value":
        if item["key"] in ("data", "states") and item["key"] in attributes:
            raise scanner.error(f"{item['key']} is given twice")
        attributes[item["key"]] = item["value"]
    if not item["close"]:
        raise scanner.error("a } is missing")
    return attributes


def _states(attributes: dict[str, str]) -> list[str]:
    """A node's labels. Hugin leaves them empty where the states are numbers, intervals or truth values."""
    labels = _list(attributes.get("states", ""))
    if any(labels):
        return labels
    subtype = _plain(attributes.get("subtype", ""))
    values = _list(attributes.get("state_values", ""))
    if subtype == "boolean":
        return ["false", "true"]
    if subtype == "interval":
        return [f"{low} - {high}" for low, high in pairwise(values)]
    return values or [str(i) for i in range(len(labels))]


def _list(value: str) -> list[str]:
    return words(_plain(value).removeprefix("(").removesuffix(")"))


def _plain(text: str) -> str:
    return (without_comments(text, _COMMENT) if "%" in text else text).strip()
