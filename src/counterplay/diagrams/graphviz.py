"""Rendering of a state graph as DOT, and as SVG through Graphviz.

A node shows its state's actions. An edge's width grows with its usage, and an edge that the log
never took is dashed.
"""

import html
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from counterplay.core.games import Labels
from counterplay.diagrams.colors import format_css_color, make_palette
from counterplay.diagrams.state_graph import (
    ANY_STATE,
    MIN_CERTAIN_PROBABILITY,
    StateGraph,
    StateNode,
    Subgraph,
    format_probability,
)
from counterplay.utils.atomic_write import PathLike, write_atomically
from counterplay.utils.errors import InputError

_MAX_HORIZONTAL_STATES = 6
"""A longer chain of states is laid out vertically, to fit a page."""
_MIN_START_EDGE_PROBABILITY = 0.4
"""A less probable initial state has a note in its label instead of a start edge."""
_MIN_START_NOTE_PROBABILITY = 0.02
"""A fitted hidden-state model gives every state some initial probability."""
_MIN_SECONDARY_PROBABILITY = 0.15
"""A less probable action is a slip, and is omitted from a node's label."""
_MAX_NODE_ACTIONS = 3
_MAX_LARGE_LABEL_LENGTH = 8
"""A longer action label is set in a smaller font."""

# Line widths in characters
_TITLE_WIDTH = 60
_EDGE_LABEL_WIDTH = 22
_NODE_LABEL_WIDTH = 16

# Edge widths in points
_UNWEIGHTED_PEN_WIDTH = 1.3
_MIN_PEN_WIDTH = 0.7
_PEN_WIDTH_RANGE = 2.6

_STYLE = """\
graph [bgcolor=white, pad=0.15, nodesep=0.3, ranksep=0.45, fontname=Helvetica,
       fontsize=13, fontcolor="#5d6b7a", color="#dfe4ea", style=rounded, labeljust=l]
node [shape=box, style="filled,rounded", width=0.7, height=0.7, color="#1d273355",
      fontname=Helvetica, fontsize=11, fontcolor="#1d2733"]
edge [color="#4a5867", arrowsize=0.7, fontname=Helvetica, fontsize=12, fontcolor="#1d2733"]"""
_INVALID_XML_CHARACTERS = "[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"


def render_dot(graph: StateGraph) -> str:
    """Return `graph` in the DOT language."""
    source_count = max(len({edge.source for edge in subgraph.edges}) for subgraph in graph)
    lines = ["digraph machine {", _STYLE]
    if source_count > _MAX_HORIZONTAL_STATES:
        lines.append("rankdir=TB ranksep=0.2 edge [fontsize=16]")
    else:
        lines.append("rankdir=LR")
    # Graphviz stacks clusters from the bottom up.
    for index, subgraph in reversed(list(enumerate(graph))):
        title = subgraph.title
        statements = [
            f"label=<{_escape_label(title, _TITLE_WIDTH)}>" if title else 'label=""',
            *_format_nodes(subgraph, prefix=f"m{index}"),
            *_format_edges(subgraph, prefix=f"m{index}"),
        ]
        if subgraph.is_cluster:
            statements = [f"subgraph cluster_{index} {{", *statements, "}"]
        lines += statements
    return "\n".join([*lines, "}\n"])


def render_svg(graph: StateGraph) -> str:
    """Return `graph` as an SVG element, without an XML declaration."""
    from pygraphviz import AGraph  # slow to import

    svg = AGraph(string=render_dot(graph)).draw(format="svg", prog="dot").decode()
    # Comments and tooltips contain only the nodes' identifiers.
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :])


def validate_diagram_path(path: PathLike | None) -> None:
    """Raise InputError unless `path` is None or has the suffix of a diagram format."""
    if path is not None and Path(path).suffix.lower() not in (".svg", ".dot", ".gv"):
        raise InputError(f"Cannot draw to {path}: the name must end in .svg, .dot or .gv")


def write_diagram(graph: StateGraph, path: PathLike) -> None:
    """Write `graph` atomically, in the format that the suffix of `path` names."""
    validate_diagram_path(path)
    text = render_svg(graph) if Path(path).suffix.lower() == ".svg" else render_dot(graph)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def _format_nodes(subgraph: Subgraph, prefix: str) -> Iterator[str]:
    view = subgraph.view
    colors = make_palette(view.own, view.cooperation[0] if view.cooperation else None)
    for node in subgraph.nodes:
        node_id = f"{prefix}_{node.state}"
        label = _format_node_label(node, view.own, show_index=len(subgraph.nodes) > 1)
        yield f'{node_id} [fillcolor="{format_css_color(node.outputs @ colors)}", label=<{label}>]'
        if node.opening >= _MIN_START_EDGE_PROBABILITY:
            start_id = f"{prefix}_start_{node.state}"
            label = f"start {node.opening:.0%}".removesuffix(" 100%")
            yield f'{start_id} [shape=plain, style="", fontcolor="#5d6b7a", label="{label} "]'
            yield f"{start_id} -> {node_id}"
    if any(edge.source == ANY_STATE for edge in subgraph.edges):
        yield f'{prefix}_any [style="rounded,dotted", color="#5d6b7a", label="from any\\nstate"]'


def _format_edges(subgraph: Subgraph, prefix: str) -> Iterator[str]:
    edges = subgraph.edges
    loop_states = {edge.source for edge in edges if edge.source == edge.target and not edge.unknown}
    max_usage = max((edge.usage for edge in edges), default=0.0) or 1.0
    for edge in edges:
        if edge.unknown:
            style = 'style=dashed, color="#9aa6b2", fontcolor="#8794a1"'
            if edge.source == edge.target and edge.source in loop_states:
                style += ", tailport=s, headport=s"  # avoids the other loop's label
        elif subgraph.has_usage:
            width = _MIN_PEN_WIDTH + _PEN_WIDTH_RANGE * (edge.usage / max_usage) ** 0.5
            style = f"penwidth={width:.1f}"
        else:
            style = f"penwidth={_UNWEIGHTED_PEN_WIDTH}"
        text = f"{edge.moves} {format_probability(edge.probability)}"
        text = text.removesuffix(" 100%").strip() or "any"
        label = _escape_label(text, _EDGE_LABEL_WIDTH)
        source = "any" if edge.source == ANY_STATE else edge.source
        yield f"{prefix}_{source} -> {prefix}_{edge.target} [{style}, label=< {label} >]"


def _format_node_label(node: StateNode, labels: Labels, *, show_index: bool) -> str:
    """Return an HTML-like table of the state's probable actions, its index and its opening."""

    def format_action(action: int) -> str:
        return f"<b>{_escape_label(labels[action], _NODE_LABEL_WIDTH)}</b>"

    outputs = node.outputs
    mode, *alternatives = np.argsort(-outputs, kind="stable")[:_MAX_NODE_ACTIONS].tolist()
    secondary = [action for action in alternatives if outputs[action] >= _MIN_SECONDARY_PROBABILITY]
    if node.cases:
        lines = [
            f"{_escape_label(contexts, _TITLE_WIDTH)}: <b>{_escape_label(play, _TITLE_WIDTH)}</b>"
            for contexts, play in node.cases
        ]
    elif secondary:
        lines = [f"{format_action(action)} {outputs[action]:.0%}" for action in (mode, *secondary)]
    else:
        font_size = 18 if len(labels[mode]) <= _MAX_LARGE_LABEL_LENGTH else 12
        lines = [f'<font point-size="{font_size}">{format_action(mode)}</font>']
        if outputs[mode] < MIN_CERTAIN_PROBABILITY:
            lines.append(f"{outputs[mode]:.0%}")
    notes = [f"state {node.state}"] if show_index else []
    if _MIN_START_NOTE_PROBABILITY <= node.opening < _MIN_START_EDGE_PROBABILITY:
        notes.append(f"start {node.opening:.0%}")
    if notes:
        lines.append(f'<font point-size="9">{", ".join(notes)}</font>')
    rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
    return f'<table border="0" cellspacing="0" cellpadding="1">{rows}</table>'


def _escape_label(text: str, width: int) -> str:
    """Wrap and escape `text` for an HTML-like label, where Graphviz still expands backslashes."""
    text = re.sub(_INVALID_XML_CHARACTERS, " ", text)
    lines = textwrap.wrap(text, width, max_lines=4, placeholder="...") or [" "]
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)
