"""Which format a text is in. The contents decide, since tools share suffixes such as .xml and .bif."""

import re
from importlib import import_module
from typing import TYPE_CHECKING

from ..api.network import Network
from ..errors import FormatError
from .tokens import excerpt

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_FIRST_WORD = re.compile(r"(?:\s++|(?://|%|#|c\b)[^\n]*+|/\*.*?(?:\*/|\Z))*+(<|\w*)", re.DOTALL)
_LONE_COUNT = re.compile(r"\d++[ \t]*+[#\n]")  # as a libDAI file starts
#: By first word. A format's module is imported only when a file needs it.
_READERS = {
    **dict.fromkeys(["network", "variable", "probability"], "bif"),
    **dict.fromkeys(["net", "class", "node", "discrete", "continuous", "decision", "utility"], "hugin"),
    **dict.fromkeys(["bnet", "define"], "netica"),
}
_OTHER_WORDS = {"belief": "Microsoft's .dsc"}
_OTHER_SUFFIXES = {
    ".dsl": "GeNIe's old .dsl",
    ".erg": "Ergo's .erg",
    ".neta": "Netica's binary .neta",
    ".hkb": "Hugin's binary .hkb",
}
_SUPPORTED = "pearlnet reads BIF, XMLBIF, Hugin .net, GeNIe .xdsl, Netica .dne, UAI and libDAI .fg"


def read(text: str, suffix: str, dialect: str | None = None) -> Network:
    """The network in a text of any supported format."""
    first = _FIRST_WORD.match(text)
    assert first  # every part of the pattern is optional
    word = first[1].lower()
    if word in ("bayes", "markov"):
        from . import uai

        return uai.read(text, dialect)
    if dialect is not None:
        raise FormatError("it is no UAI file, and only those take a dialect")
    if word == "<":
        from . import xml_tree

        return xml_tree.read(text, _read_xml)
    if text.startswith('{"format":"pearlnet-log"'):
        raise FormatError("it is a saved log, for replay, or for explain if its name ends in .jsonl")
    if word in _READERS and (word, suffix) != ("net", ".dsl"):  # a .dsl file starts as Hugin's do
        net: Network = import_module(f".{_READERS[word]}", __package__).read(text)
        return net
    if other := _OTHER_WORDS.get(word) or _OTHER_SUFFIXES.get(suffix):
        raise FormatError(f"{other} format is not supported; {_SUPPORTED}")
    if word.isdigit() and (suffix == ".fg" or _LONE_COUNT.match(text, first.start(1))):
        from . import libdai

        return libdai.read(text)
    if "\0" in text:
        raise FormatError("it is binary, or else UTF-16 that needs encoding= or --encoding utf-16-le")
    if rest := text[first.start(1) :]:
        line = text.count("\n", 0, first.start(1)) + 1
        raise FormatError(f"line {line}: no known format starts with {excerpt(rest)}; {_SUPPORTED}")
    raise FormatError("the file is empty")


def _read_xml(root: "Element") -> Network:
    from . import xdsl, xml_tree, xmlbif

    if root.tag == "smile":
        return xdsl.read(root)
    if root.tag in ("bif", "xmlbif", "network"):
        return xmlbif.read(root)
    raise xml_tree.error_at(root, f"the XML format <{root.tag}> is not supported; {_SUPPORTED}")
