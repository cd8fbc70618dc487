"""Finds the block barriers and guards of a file's kernels. It reads the syntax alone, so that the choice of
mutants owes nothing to the evaluators that they put to the test."""

import re
from typing import NamedTuple

from warplens_rules.checks.tree import called_name, tree_of
from warplens_rules.model import ir

_POSITION = re.compile(r"threadIdx|blockIdx|thread_rank|thread_index|group_index|meta_group_rank")
_KEEPS_INDEX = re.compile(r"u?min|u?max|abs|__u?mul24")
_NO_INDEX = re.compile(r"float|double|half|bool")
_BLOCK_GROUP = re.compile(r"\b(this_)?thread_block\b")
_REPLACEMENTS = {"barrier": "", "guard": "<="}


class Mutant(NamedTuple):
    path: str
    start: int
    end: int
    line: int
    kind: str

    def applied_to(self, text):
        return text[: self.start] + _REPLACEMENTS[self.kind] + text[self.end :]


class Target(NamedTuple):
    """What a mutant changes, the function that holds it, and the kernels that get there."""

    node: ir.Node
    function: ir.Function
    kernels: list[ir.Function]


def mutants_in(program):
    """The mutants of the file's kernels and of the helpers that they call in it, each with its target."""
    functions = [each for each in program.functions(True, program.path) if each.runs_on_device]
    found = {}
    for kernel in (each for each in functions if each.is_kernel):
        for function, indices in _reached_from(kernel, functions).items():
            tree = tree_of(function)
            barriers = [("barrier", call, call.at) for call in tree.all(ir.Call) if _is_barrier(tree, call)]
            guards = [("guard", test, _operator(test)) for test in _guards(tree, indices)]
            for kind, node, place in (*barriers, *guards):
                span = program.span(place)
                if not span.from_macro and span.path == program.path:
                    line = program.lines(span.path).position(span.start)[0] + 1
                    mutant = Mutant(span.path, span.start, span.end, line, kind)
                    found.setdefault(mutant, Target(node, function, [])).kernels.append(kernel)
    return found


def _reached_from(kernel, functions):
    """The kernel and its helpers, each with its variables that hold a thread-dependent index."""
    reached, pending = {kernel: set()}, [kernel]
    while pending:
        caller = pending.pop()
        tree = tree_of(caller)
        indices = _spread(tree, reached[caller])
        for call in tree.all(ir.Call):
            for callee in (each for each in functions if each.name == called_name(call)):
                pairs = zip(callee.parameters, call.arguments, strict=False)
                handed = {parameter for parameter, given in pairs if _is_index(tree, given, indices)}
                if callee not in reached or not handed <= reached[callee]:
                    reached.setdefault(callee, set()).update(handed)
                    pending.append(callee)
    return reached


def _spread(tree, indices):
    stores = [(variable, variable.initial) for variable in tree.all(ir.Variable) if variable.initial]
    stores += [(tree.variable(each.target), each.value) for each in tree.all(ir.Assign)]
    stores = [
        (variable, value)
        for variable, value in stores
        if variable and isinstance(variable.type, ir.NamedType) and not _NO_INDEX.search(variable.type.text)
    ]
    while new := {each for each, value in stores if each not in indices and _is_index(tree, value, indices)}:
        indices |= new
    return indices


def _is_index(tree, node, indices):
    """What is loaded from memory is data, whichever thread's address it came from."""
    match node:
        case ir.Name():
            return bool(_POSITION.fullmatch(node.identifier)) or tree.variable(node) in indices
        case ir.Index() | ir.Unary(operator="*") | ir.Lambda():
            return False
        case ir.Cast() if _NO_INDEX.search(node.type.text):
            return False
        case ir.Conditional():
            return _is_index(tree, node.then, indices) or _is_index(tree, node.otherwise, indices)
        case ir.Call() if not _KEEPS_INDEX.fullmatch(called_name(node)):
            return bool(_POSITION.fullmatch(called_name(node)))
    return any(_is_index(tree, child, indices) for child in node.children())


def _guards(tree, indices):
    for test in (each for each in tree.all(ir.Binary) if each.operator == "<"):
        condition = test
        while getattr(tree.parent[condition], "operator", None) in ("&&", "||", "!"):
            condition = tree.parent[condition]
        owner = tree.parent[condition]
        sides = (test.left,) if isinstance(owner, ir.Loop) else (test.left, test.right)
        if getattr(owner, "condition", None) is condition and any(_is_index(tree, x, indices) for x in sides):
            yield test


def _operator(test):
    start = test.at.chunk.text.index("<", test.left.at.end)
    return ir.Place(test.at.chunk, start, start + 1)


def _is_barrier(tree, call):
    if called_name(call) != "sync":
        return called_name(call) == "__syncthreads"
    for group in (call.callee.base,) if isinstance(call.callee, ir.Member) else call.arguments:
        text = (tree.variable(group) or group).text
        return bool(_BLOCK_GROUP.search(text)) and "partition" not in text
    return False
