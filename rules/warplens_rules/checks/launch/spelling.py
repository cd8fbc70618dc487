"""Compares code whatever its layout."""

from warplens_rules.model import ir


def spelling(node: ir.Node) -> str:
    return "".join(node.text.split())


def same_tokens(one: ir.Node, other: ir.Node) -> bool:
    return type(one) is type(other) and spelling(one) == spelling(other)
