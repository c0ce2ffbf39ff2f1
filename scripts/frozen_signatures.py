"""A Griffe extension by which the reference shows the fields of a `Frozen` as its signature."""

import griffe

FROZEN = "tokkit.frozen.Frozen"


class FrozenSignatures(griffe.Extension):
    """Gives each such class the decorator that Griffe knows how to read."""

    def on_class_instance(self, *, cls, **_):
        for base in cls.bases:
            sibling = cls.parent.members.get(str(base))
            inherits = sibling is not None and not sibling.is_alias and "frozen" in sibling.labels
            if inherits or base.canonical_path == FROZEN:
                options = [griffe.ExprKeyword("kw_only", cls.keywords.get("kw_only", "True"))]
                call = griffe.ExprCall(griffe.ExprName("dataclasses.dataclass"), options)
                cls.decorators.append(griffe.Decorator(call, lineno=None, endlineno=None))
                cls.labels.add("frozen")
