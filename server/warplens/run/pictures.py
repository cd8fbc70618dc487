"""A buffer as a plot or a heat map: as a PNG file, and in characters for editors that show no images."""

from __future__ import annotations

import struct
import zlib

import numpy as np

from warplens.worker.running.elements import Numbers
from warplens.worker.running.job import NOT_FINITE, PLAIN, UNWRITTEN, Picture

LEGEND = "Grey (`?`) was never written, and magenta (`!`) is NaN or infinite."

_WIDTH, _PLOT_HEIGHT = 512, 128
_RAMP = np.array([(20, 30, 90), (30, 110, 160), (60, 180, 130), (250, 230, 60)])
_PAPER, _INK = (250, 250, 250), (30, 110, 160)
_MARK_COLOURS = {UNWRITTEN: (150, 150, 150), NOT_FINITE: (230, 0, 200)}
_MARK_CHARACTERS = {UNWRITTEN: "?", NOT_FINITE: "!"}
_TEXT_COLUMNS, _TEXT_ROWS = 64, 24
_BARS, _SHADES = "▁▂▃▄▅▆▇█", "·░▒▓█"


def png(picture: Picture) -> bytes:
    low, high, marks = _scaled(picture)
    if picture.is_plot:
        levels = np.linspace(1, 0, _PLOT_HEIGHT)[:, None]
        thickness = 1.5 / _PLOT_HEIGHT
        pixels = np.where(
            ((levels >= low - thickness) & (levels <= high + thickness))[..., None], _INK, _PAPER
        )
        marks = np.broadcast_to(marks, pixels.shape[:2])
    else:
        stops = np.linspace(0, 1, len(_RAMP))
        pixels = np.stack([np.interp((low + high) / 2, stops, channel) for channel in _RAMP.T], axis=-1)
    for mark, colour in _MARK_COLOURS.items():
        pixels[marks == mark] = colour
    zoom = max(1, _WIDTH // max(picture.width, picture.height))
    return _encoded(
        pixels.astype(np.uint8).repeat(zoom, axis=1).repeat(1 if picture.is_plot else zoom, axis=0)
    )


def characters(picture: Picture) -> str:
    _, values, marks = _scaled(picture)
    for axis, most in ((0, _TEXT_ROWS), (1, _TEXT_COLUMNS)):
        length = values.shape[axis]
        starts = np.arange(min(length, most)) * length // min(length, most)
        values, marks = (np.maximum.reduceat(array, starts, axis=axis) for array in (values, marks))
    alphabet = _BARS if picture.is_plot else _SHADES
    cells = np.array(list(alphabet))[np.rint(values * (len(alphabet) - 1)).astype(int)]
    for mark, character in _MARK_CHARACTERS.items():
        cells[marks == mark] = character
    return "\n".join("".join(row) for row in cells)


def _scaled(picture: Picture) -> tuple[Numbers, Numbers, Numbers]:
    """The cells' least and greatest values between 0 and 1, and their marks."""
    shape = (picture.height, picture.width)
    marks = np.frombuffer(picture.marks, np.uint8).reshape(shape)
    low, high = (
        np.frombuffer(data, np.float32).reshape(shape).astype(float) for data in (picture.low, picture.high)
    )
    plain = marks == PLAIN
    least, most = (low[plain].min(), high[plain].max()) if plain.any() else (0, 0)
    if least == most:
        least, most = least - abs(least) - 1, most + abs(most) + 1
    low, high = (np.where(plain, (values - least) / (most - least), 0) for values in (low, high))
    return low, high, marks


def _encoded(pixels: Numbers) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )
