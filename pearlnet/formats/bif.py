"""BIF, the Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import itertools
import re
from collections.abc import Iterator

from ..api.network import Network
from ..errors import FormatError
from .bif_rows import Body, listed
from .draft import Draft, unsupported
from .tokens import QUOTED, Scanner, quote, spell_rows, without_comments, words

_NAMELESS = "unknown"
_BARE = re.compile(r"[\w.-]+")
_COMMENT = r"//(?<!://)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"  # a bare property may hold a URL
_BLOCK = re.compile(
    rf'[\s;]*+(?:(?P<kind>network|variable|probability)\b(?P<header>(?:[^{{}};"]++|{QUOTED})*+)\{{|\Z)',
    re.IGNORECASE,
)
# A property is free text. Where its semicolon is left out, it ends before the next statement.
_PROPERTY = (
    rf'property\b(?P<property>(?:[^;{{}}"\n]++|{QUOTED}|\{{[^{{}}\n]*+\}}'
    r"|\n\s*+(?!(?:property|type|table|default)\b|\(|(?:variable|probability)\b[^;{}]*+\{))*+)"
)
_END = r"(?:;|(?=\}))"
_STATEMENT = re.compile(
    rf"""[\s;]*+(?:(?P<close>\}})|{_PROPERTY}
    |type\s++discrete\s*+\[\s*+(?P<size>[0-9]{{1,9}})\s*+\]\s*+\{{(?P<states>(?:[^{{}}"]++|{QUOTED})*+)\}}
    |type\s++(?P<kind>(?!discrete)\w++)
    |(?P<keyword>table|default)\b(?P<numbers>[^;{{}}]*+){_END}
    |\((?P<labels>(?:[^;"(){{}}]++|{QUOTED}|\(|\)(?=[^;(){{}}]*+[()]))*+)\)(?P<row>[^;{{}}]*+){_END})""",
    re.VERBOSE | re.IGNORECASE,
)


def read(text: str) -> Network:
    """The network in a BIF file."""
    if "/" in text and ("//" in text or "/*" in text):  # one character is far quicker to look for
        text = without_comments(text, _COMMENT)
    scanner = Scanner(text)
    draft = Draft()
    while (block := scanner.take(_BLOCK, "a network, variable or probability block"))["kind"]:
        if block["kind"].lower() == "network":
            _network(scanner, draft, block["header"])
        else:
            _part(scanner, draft, block)
    return draft.build()


def _network(scanner: Scanner, draft: Draft, header: str) -> None:
    """Most files close this block at once, but some hold all the others inside it."""
    draft.name = "" if header.strip() == _NAMELESS else " ".join(words(header))
    expected = "a property, a variable, a probability or }"
    while True:
        block = _BLOCK.match(scanner.text, scanner.at)
        if block and block["kind"] and block["kind"].lower() != "network":
            scanner.at = block.end()
            _part(scanner, draft, block)
        elif (kind := scanner.take(_STATEMENT, expected).lastgroup) == "close":
            return
        elif kind != "property":
            raise scanner.error(f"expected {expected}")


def _part(scanner: Scanner, draft: Draft, block: re.Match[str]) -> None:
    if block["kind"].lower() == "probability":
        _probability(scanner, draft, block["header"])
    else:
        _variable(scanner, draft, " ".join(words(block["header"])))


def _statements(scanner: Scanner, expected: str, *kinds: str) -> Iterator[re.Match[str]]:
    """The statements up to the end of the block. A statement's kind is the name of its last group."""
    while (found := scanner.take(_STATEMENT, f"{expected} or }}")).lastgroup != "close":
        if found.lastgroup not in kinds:
            raise scanner.error(f"expected {expected} or }}")
        yield found


def _variable(scanner: Scanner, draft: Draft, name: str) -> None:
    line = scanner.line()
    typed = False
    for found in _statements(scanner, "a type, a property", "property", "states", "kind"):
        if found["kind"]:
            raise scanner.error(unsupported(name, found["kind"].lower()))
        if found["property"]:
            draft.note_property(name, found["property"])
        if found["size"]:
            size = int(found["size"])
            states = listed(found["states"], size)
            if len(states) != size:
                raise scanner.error(f"{name} declares {size} states, but lists {len(states)}")
            draft.declare(name, states, line)
            typed = True
    if not typed:
        raise scanner.error(f"{name} has no type, and so no states")


def _probability(scanner: Scanner, draft: Draft, header: str) -> None:
    line = scanner.line()
    header = header.strip()
    names = _members(header[1:-1], draft)
    if not (names and header.startswith("(") and header.endswith(")")):
        raise scanner.error("expected ( variable | parents ) after probability")
    name, *parents = names
    body = Body(len(parents))
    draft.define(name, parents, body.table, line)
    end = scanner.text.find("}", scanner.at)
    if end >= 0 and body.add_plain_rows(scanner.text[scanner.at : end]):
        scanner.at = end + 1
        return
    for found in _statements(scanner, "a row, a table, a default", "property", "numbers", "row"):
        if found.lastgroup == "property":
            body.is_noisy_max |= found["property"].split() == ["function", "max"]
        elif found.lastgroup == "row":
            if not body.add_row(found["labels"], found["row"]):
                advice = "; is a semicolon missing?" if ")" in found["labels"] else ""
                raise scanner.error(
                    f"{name}: a row needs one label for each of its {len(parents)} parents{advice}"
                )
        elif (keyword := found["keyword"].lower()) in body.whole:
            raise scanner.error(f"{name}: {keyword} is given twice")
        else:
            body.whole[keyword] = found["numbers"]


def _members(header: str, draft: Draft) -> list[str]:
    """The variable and then its parents."""
    if '"' in header:
        return words(re.sub(rf"({QUOTED})|\|", r"\1 ", header))
    header = header.replace("|", ",")
    names = [" ".join(name.split()) for name in header.split(",")]  # pgmpy leaves spaces in bare names
    return names if all(name in draft for name in names) else words(header)


def write(net: Network) -> Iterator[str]:
    """The lines of a BIF file, in bnlearn's dialect. Gates are written out as tables."""
    if not net.freeze().is_bayesian:
        raise FormatError("BIF cannot hold factors, or variables with no table; save as .uai")
    yield f"network {quote(net.name) if net.name else _NAMELESS} {{\n}}"
    states = {name: [*map(_spelt, variable.states)] for name, variable in net.variables.items()}
    for name, labels in states.items():
        yield f"variable {_spelt(name)} {{"
        yield f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n}}"
    for name, variable in net.variables.items():
        given = " | " + ", ".join(map(_spelt, variable.parents)) if variable.parents else ""
        yield f"probability ( {_spelt(name)}{given} ) {{"
        cases = itertools.product(*[states[parent] for parent in variable.parents])
        for case, row in zip(cases, spell_rows(variable.table(), ", "), strict=True):
            yield f"  ({', '.join(case)}) {row};" if case else f"  table {row};"
        yield "}"


def _spelt(name: str) -> str:
    return name if _BARE.fullmatch(name) else quote(name)
