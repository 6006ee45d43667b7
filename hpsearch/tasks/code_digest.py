"""This module makes a digest of a file's code that is the same under every version of Python."""

import ast
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpsearch.config.space import RANGE_METHODS


def code_digest(path: Path, known: str | None = None) -> str:
    """Return the file's digest, or `known` itself if an earlier release would have made that of this code."""
    if path.suffix != ".py":
        return _hashed(path.read_bytes())
    source = path.read_bytes()
    digest = _of_tree(_without_bounds(ast.parse(source, path)))
    return known if known and known != digest and known in _as_released(ast.parse(source)) else digest


def _of_tree(tree: ast.AST) -> str:
    return _hashed(ascii(list(_essence(tree))).encode())


def _without_bounds(tree: ast.AST) -> ast.AST:
    """Blank the plain numbers in calls of `suggest_*`."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in RANGE_METHODS:
            call.args = list(map(_blank, call.args))
            for keyword in call.keywords:
                keyword.value = _blank(keyword.value)
    return tree


def _blank(node: ast.expr) -> ast.expr:
    number = node.operand if isinstance(node, ast.UnaryOp) else node
    return (
        ast.Constant(0) if isinstance(number, ast.Constant) and type(number.value) in (int, float) else node
    )


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _essence(tree: ast.AST) -> Iterator[Any]:
    """Yield the tree's content without its empty fields, since new syntax adds those to old code."""
    pending: list[Any] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr):
            node = _parts(node)
        if isinstance(node, ast.Constant):
            yield [node.value]
        elif isinstance(node, ast.AST):
            fields = sorted(field for field in ast.iter_fields(node) if field[1] not in (None, []))
            yield type(node).__name__, [name for name, _ in fields]
            pending += [value for _, value in fields]
        elif isinstance(node, list):
            yield {"items": len(node)}
            pending += node
        else:
            yield node


def _parts(text: ast.JoinedStr) -> ast.Constant | list[Any]:
    """Normalise an f-string, as parsers differ in where they cut it and whether they wrap a plain format."""
    parts: list[Any] = [""]
    for part in text.values:
        if isinstance(part, ast.Constant):
            parts[-1] += part.value
        else:
            parts += [part, ""]
    return parts if parts[1:] else ast.Constant(parts[0])


def _as_released(tree: ast.AST) -> Iterator[str]:
    """Yield the digests with bounds: of the tree, and of its text under this Python and under 3.11."""
    yield _of_tree(tree)
    yield _hashed(ast.unparse(tree).encode())
    yield _hashed(ast.unparse(_OtherQuotes().visit(tree)).encode())


class _OtherQuotes(ast.NodeTransformer):
    """Before Python 3.12, an f-string could not have the quotes of a string inside it."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        text = ast.unparse(node)
        inside = text[2:-1]
        if text.startswith("f'") and not text.startswith("f'''") and "'" in inside:
            quotes = '"""' if '"' in inside else '"'
            text = f"f{quotes}{inside}{quotes}"
        return ast.Name(text)
