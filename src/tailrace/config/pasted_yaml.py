"""Reads YAML that was copied from a web page or a chat as if it had been typed. Every line keeps its number."""

import re

import yaml

from tailrace.config.bounded_yaml import BoundedLoader

_WIDE_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_FENCED = re.compile(r"(\s*)(`{3,}|~{3,})[^\n`]*(\n.*\n)[ \t]*\2\s*", re.DOTALL)
_FENCE = re.compile(r"^(?:```|~~~)", re.MULTILINE)


def compose(text: str) -> yaml.Node | None:
    """Return the document, without a Markdown fence around it.

    A no-break space counts as a plain one between keys and values. Inside them it is the user's text, and stays.
    """
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[3]
    try:
        loader = _ScalarLoader(plain := _WIDE_SPACE.sub(" ", text))
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        if error.note or not (fence := _FENCE.search(text)):
            raise
        mark = yaml.Mark("", fence.start(), text.count("\n", 0, fence.start()), 0, None, 0)
        remedy = "keep only the lines between the two fences"
        raise yaml.MarkedYAMLError(problem="this line is a Markdown fence", problem_mark=mark, note=remedy) from None
    if plain == text:
        return root
    characters = list(plain)
    for scalar in loader.scalars:
        characters[scalar] = text[scalar]
    return BoundedLoader("".join(characters)).get_single_node()


class _ScalarLoader(BoundedLoader):
    """Notes where in the text each key and value is."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.scalars: list[slice] = []

    def compose_scalar_node(self, anchor: dict[yaml.Node, yaml.Node]) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        self.scalars.append(slice(node.start_mark.index, node.end_mark.index))
        return node
