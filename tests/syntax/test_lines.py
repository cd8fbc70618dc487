import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warplens_rules.syntax.lines import LineIndex

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("a \t\f\r\né中😀\u2028", max_size=30), st.sampled_from(sorted(CODECS)))
def test_positions_round_trip_and_count_code_units(text, encoding):
    lines = LineIndex(text)
    codec, unit = CODECS[encoding]
    for offset in range(len(text) + 1):
        if offset and text[offset - 1 : offset + 1] == "\r\n":
            continue
        line, column = lines.position(offset, encoding)
        assert column == len(text[lines.line_start(line) : offset].encode(codec)) // unit
        assert lines.offset(line, column, encoding) == offset


def test_only_three_sequences_end_a_line():
    lines = LineIndex("a\r\nb\fc\u2028\rd\ne")
    assert [lines.line_text(line) for line in range(lines.line_count)] == ["a", "b\fc\u2028", "d", "e"]
    assert lines.newline == "\r\n"


@pytest.mark.parametrize(("line", "column", "offset"), [(0, 99, 2), (9, 0, 5), (0, 2, 1), (-1, -1, 0)])
def test_positions_outside_the_text_are_clamped(line, column, offset):
    assert LineIndex("a😀\r\nb").offset(line, column, "utf-16") == offset


def test_a_byte_that_is_not_utf8_is_one_byte_wide():
    assert LineIndex(b"\xe9x".decode("utf-8", "surrogateescape")).position(1, "utf-8") == (0, 1)
