"""Rewrites a template so that the sandbox sees its loops, slices, comparisons and literals.

Jinja would compile those to bare Python, outside any budget.
"""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

_INSTANT_TESTS = {"defined", "undefined", "none", "true", "false", "string", "mapping", "iterable"}


class Instrument(NodeTransformer):
    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        writes = sum(len(output.nodes) for output in node.find_all(nodes.Output))
        node.iter = _through("steps", node.iter, nodes.Const(writes))
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _through("tilde", nodes.Tuple(node.nodes, "load", lineno=node.lineno))

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        return _through("admit", node) if isinstance(node.arg, nodes.Slice) else node

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        for operand in node.ops:
            if not isinstance(operand.expr, nodes.Const):
                operand.expr = _through("inspect", operand.expr)
        return node

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        self.visit_Call(node)
        if node.name not in _INSTANT_TESTS:
            node.node = _through("inspect", node.node)
            node.args = [_through("inspect", argument) for argument in node.args]
        return node

    def visit_Call(self, node: nodes.Call | nodes.Filter | nodes.Test) -> nodes.Node:
        self.generic_visit(node)
        if node.dyn_args:
            node.dyn_args = _through("list", node.dyn_args)
        return node

    visit_Filter = visit_Call

    def visit_List(self, node: nodes.List | nodes.Dict | nodes.Tuple) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node, nodes.Tuple) and node.ctx != "load":
            return node
        return _through("admit", node) if node.find(nodes.Name) else node

    visit_Dict = visit_Tuple = visit_List


def _through(name: str, value: nodes.Node, *args: nodes.Expr) -> nodes.Filter:
    # No template can spell a filter's name with a space in it.
    return nodes.Filter(value, f"tokkit {name}", list(args), [], None, None, lineno=value.lineno)
