"""ZetaSQL's resolved AST, without the protobuf wrappers that emulate inheritance."""

import functools


class Node:
    """A node such as "FilterScan". A field that is not set reads as an empty tuple."""

    def __init__(self, proto):
        while proto.DESCRIPTOR.name.startswith("Any"):
            proto = getattr(proto, proto.WhichOneof("node"))
        self.kind = proto.DESCRIPTOR.name.removeprefix("Resolved").removesuffix("Proto")
        self.children = []
        self._copy_fields(proto)

    def __getattr__(self, name):
        return ()

    def walk(self):
        pending = [self]
        while pending:
            node = pending.pop()
            pending.extend(node.children)
            yield node

    @property
    def function_name(self):
        return self.function.name.partition(":")[2] if self.kind == "FunctionCall" else None

    def _copy_fields(self, proto):
        for field, value in proto.ListFields():
            if field.name == "parent":
                self._copy_fields(value)
            elif _is_node_field(field):
                nodes = [Node(element) for element in value] if field.is_repeated else [Node(value)]
                self.children += nodes
                setattr(self, field.name, nodes if field.is_repeated else nodes[0])
            else:
                setattr(self, field.name, value)


@functools.cache
def _is_node_field(field):
    return field.message_type is not None and field.message_type.file.name.endswith("/resolved_ast.proto")


def split_conjuncts(expression):
    if not expression:
        return []
    if expression.function_name == "$and":
        return [part for argument in expression.argument_list for part in split_conjuncts(argument)]
    return [expression]
