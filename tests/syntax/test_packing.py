import pytest

from tests.support.front_end import MAIN, program_of, workspace_of


def pack_of(program, name="S"):
    chunk = next(chunk for chunk in program.chunks() if f"struct {name}" in chunk.text)
    return chunk.pack_at(chunk.text.index(f"struct {name}"))


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("", None),
        ("#pragma pack(2)\n", 2),
        ("#pragma pack(2)\n#pragma pack()\n", None),
        ("#pragma pack(4)\n#pragma pack(push, 1)\nint x;\n#pragma pack(pop)\n", 4),
        ("#pragma pack(push, a, 2)\n#pragma pack(push, 1)\n#pragma pack(pop, a)\n", None),
        ('#define BEGIN _Pragma("pack(push, 1)")\nBEGIN ', 1),
        ('#include "packed.h"\n', 1),
        ("#if 0\n#pragma pack(1)\n#endif\n", None),
        ("struct Outer {\n#pragma pack(2)\n", 2),
    ],
)
def test_the_value_in_force(before, value):
    text = before + "struct S { char a; int b; };" + "};" * before.count("{") + "\n#pragma pack(8)\n"
    assert pack_of(program_of(text, {"packed.h": "#pragma pack(push, 1)\n"})) == value


def test_an_edit_of_the_pragma_reaches_the_struct():
    workspace = workspace_of({})
    for value in (1, 2):
        workspace.reader.texts[MAIN] = f"#pragma pack({value})\nstruct S {{ char a; int b; }};"
        assert pack_of(workspace.program(MAIN)) == value
