"""Programs from text in memory, and a compact spelling of the IR to compare against."""

from warplens_rules.model import ir
from warplens_rules.model.workspace import BuildOptions, Workspace

MAIN = "/project/main.cu"


class TextReader:
    def __init__(self, texts):
        self.texts = texts
        self.asked = []

    def read(self, path):
        self.asked.append(path)
        return self.texts.get(path)

    def files(self):
        return sorted(self.texts)


def workspace_of(files):
    return Workspace(TextReader({f"/project/{name}": text for name, text in files.items()}))


def program_of(text, headers=None, **build):
    return workspace_of({"main.cu": text, **(headers or {})}).program(MAIN, BuildOptions(**build))


def written(program, node):
    span = program.span(node)
    return program.text(span.path)[span.start : span.end]


def shape(value):
    """`a + f(1)` reads `Binary(+ a Call(f [1]))`. Fields that are empty or false are left out."""
    match value:
        case ir.Name(parts=parts):
            return "::".join(map(shape, parts))
        case ir.NamedType(parts=parts):
            return f"`{'const ' * value.const}{'::'.join(map(shape, parts))}`"
        case ir.NamePart(identifier, arguments):
            return identifier if arguments is None else f"{identifier}<{', '.join(map(shape, arguments))}>"
        case ir.Number(value=number):
            return repr(number)
        case ir.Evaluate(expression=inner) | ir.Declare(declarations=(inner,)):
            return shape(inner)
        case ir.Node():
            return f"{type(value).__name__}({' '.join(_fields(value))})"
        case tuple():
            return f"[{' '.join(map(shape, value))}]"
        case frozenset():
            return f"{{{' '.join(sorted(value))}}}"
    return str(value)


def _fields(node):
    for name, value in vars(node).items():
        if name in ("at", "name_at", "lower_body", "tests_first", "enum") or isinstance(value, ir.Body):
            continue
        if value is True:
            yield name
        elif name in ("scope", "alignment", "bits", "specialises", "launch_bounds") and value:
            yield f"{name}={shape(value)}"
        elif value:
            yield shape(value)
    if isinstance(node, ir.Function) and node.body:
        yield from map(shape, (*node.body.initialisers, node.body.block))
