"""Whatever has happened in the editor and on disk, the server shows what a fresh one would."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.support.lsp import Editor

SEEDS = (1, 2)
ROUNDS = 20

STAGE = '#include "tile.h"\n__global__ void stage(int *p) { __shared__ int t[TILE]; t[threadIdx.x] = *p; }\n'
MAIN = """\
#include "tile.h"
int main() {
    int *p;
    if (cudaMalloc(&p, 256)) return 1;
    stage<<<1, 64>>>(p);
    clear(p);
    return cudaGetLastError();
}
"""
TILE = """\
#ifndef TILE
#define TILE 32
#endif
__global__ void stage(int *p);
void clear(int *p);
"""
SHIFT = """\
__global__ void shift(int *p) {
    __shared__ int t[65];
    t[threadIdx.x] = p[threadIdx.x];
#ifndef UNSYNCED
    __syncthreads();
#endif
    p[threadIdx.x] = t[threadIdx.x + 1];
}
"""
USER = '#include "shift.hpp"\nvoid use(int *p) { shift<<<1, 64>>>(p); }\n'
CLEAR = '#include "tile.h"\nvoid clear(int *p) { cudaMemset(p, 0, 512); }\n'


def database(flags):
    return json.dumps([{"directory": ".", "file": "main.cu", "command": f"nvcc {flags} -c main.cu"}])


# Each file's texts. It starts with the first, or is missing where that is None.
VERSIONS = {
    "include/tile.h": (TILE, TILE.replace("32", "64"), TILE.replace("32", "16")),
    "kernels/stage.cu": (STAGE, STAGE.replace("void stage", "void staged"), STAGE.replace("TILE", "48")),
    "kernels/shift.hpp": (SHIFT, "#define UNSYNCED\n" + SHIFT),
    "kernels/near.cu": (None, "#define UNSYNCED\n" + USER, ""),
    "app/far.cu": (USER, USER.replace("64", "128"), ""),
    "app/clear.cpp": (CLEAR, CLEAR.replace("512", "256"), ""),
    "main.cu": (MAIN, MAIN.replace("64", "32"), MAIN.replace("64", "128")),
    "compile_commands.json": (None, database("-DTILE=8"), database("-DTILE=128 -DUNSYNCED")),
    "warplens.toml": (None, 'defines = ["TILE=24"]', 'ignore = ["data-race", "out-of-bonds"]'),
    ".gitignore": (None, "app/\n", "kernels/\n"),
}
SOURCES = [name for name in VERSIONS if name.endswith((".cu", ".h", ".hpp", ".cpp"))]
SETTINGS = ({}, {"defines": ["TILE=40"]}, {"defines": ["UNSYNCED"]}, {"exclude": ["kernels/"]})
QUIET = {"backgroundCompile": False}


def language(name):
    return "cuda-cpp" if name.endswith(".cu") else "cpp"


class User:
    """Never tells the server of a change on disk, like an editor that watches no files."""

    def __init__(self, editor, attic, seed):
        self.editor, self.attic, self.random = editor, attic, random.Random(seed)
        self.settings, self.history = QUIET, []
        # Where each file of VERSIONS is now, and for each open buffer, which of them it is.
        self.places = {name: name for name in VERSIONS}
        self.buffers = {}
        self.removed = []
        for name, (text, *_) in VERSIONS.items():
            if text is not None:
                editor.write(name, text)
        for name in ("main.cu", "kernels/stage.cu", "kernels/shift.hpp"):
            self.open(name)

    def act(self):
        choose, root = self.random.choice, self.editor.root
        present = [name for name in SOURCES if (root / self.places[name]).is_file()]
        folders = sorted(entry.name for entry in root.iterdir() if entry.is_dir())
        options = [
            (self.open, [name for name in present if self.places[name] not in self.buffers]),
            *[(self.edit, list(self.buffers))] * 2,
            (self.save, list(self.buffers)),
            (self.close, list(self.buffers) if len(self.buffers) > 2 else []),
            (self.rename, present),
            (self.move, present),
            (self.move_folder, folders),
            (self.delete, [*folders, *(self.places[name] for name in present)]),
            *[(self.restore, self.removed)] * 2,
            *[(self.overwrite, list(VERSIONS))] * 3,
            (self.configure, SETTINGS),
        ]
        action, subjects = choose([option for option in options if option[1]])
        subject = choose(subjects)
        self.history.append((action.__name__, subject))
        action(subject)

    def _text(self, name):
        return self.random.choice([text for text in VERSIONS[name] if text is not None])

    def open(self, name):
        self.buffers[self.places[name]] = name
        self.editor.open(self.places[name], language=language(name))

    def edit(self, place):
        self.editor.change(place, self._text(self.buffers[place]))

    def save(self, place):
        self.editor.save(place)

    def close(self, place):
        del self.buffers[place]
        self.editor.close(place)

    def move(self, name):
        """In a shell. Only a header must keep its name."""
        stem = Path(name).stem + (str(len(self.history)) if name.endswith((".cu", ".cpp")) else "")
        place = f"moved{len(self.history)}/{stem}{Path(name).suffix}"
        (self.editor.root / place).parent.mkdir()
        (self.editor.root / self.places[name]).rename(self.editor.root / place)
        self.places[name] = place

    def rename(self, name):
        """In the editor, whose buffer follows."""
        old = self.places[name]
        self.move(name)
        if old in self.buffers:
            self.close(old)
            self.open(name)

    def move_folder(self, folder):
        new = f"folder{len(self.history)}"
        (self.editor.root / folder).rename(self.editor.root / new)
        self.places = {name: place.replace(f"{folder}/", f"{new}/") for name, place in self.places.items()}

    def delete(self, place):
        self.removed.append((place, str(len(self.history))))
        (self.editor.root / place).rename(self.attic / self.removed[-1][1])

    def restore(self, removal):
        self.removed.remove(removal)
        if not (path := self.editor.root / removal[0]).exists():
            path.parent.mkdir(exist_ok=True)
            (self.attic / removal[1]).rename(path)

    def overwrite(self, name):
        if (text := self.random.choice(VERSIONS[name])) is None:
            (self.editor.root / self.places[name]).unlink(missing_ok=True)
        else:
            self.editor.write(self.places[name], text)

    def configure(self, settings):
        self.settings = QUIET | settings
        self.editor.configure(self.settings)


async def shown(editor, folder, places):
    await editor.idle()
    seen = {}
    for place in places:
        name = f"{folder}{place}"
        findings = [
            (found.code, found.severity, found.range, found.message, found.related_information)
            for found in editor.pushes[editor.uri(name)][-1].diagnostics
        ]
        lenses = sorted(lens.command.title for lens in await editor.lenses(name))
        hints = [hint.label for hint in await editor.hints(name)]
        seen[place] = repr((findings, lenses, hints)).replace(str(editor.root / folder), "")
    return seen


async def shown_afresh(judge, user):
    """A copy in a new folder is a new project, with no cache: that spares a process for each round."""
    folder = f"copy{len(user.history)}/"
    shutil.copytree(user.editor.root, judge.root / folder)
    judge.configure(user.settings)
    judge.add_folder(folder)
    await judge.idle()
    for place in user.buffers:
        judge.open_unsaved(folder + place, user.editor.texts[place], language(place))
    seen = await shown(judge, folder, user.buffers)
    for place in user.buffers:
        judge.close(folder + place)
    return seen


@pytest.mark.parametrize("seed", SEEDS)
async def test_after_any_history_the_editor_shows_what_a_fresh_server_would(
    start_editor, tmp_path_factory, seed
):
    editor = await start_editor(settings=QUIET)
    judge = await Editor.start(tmp_path_factory.mktemp("judge"), settings=QUIET, rootless=True)
    try:
        user, outcomes = User(editor, tmp_path_factory.mktemp("attic"), seed), set()
        await editor.idle()
        for _ in range(ROUNDS):
            for _ in range(user.random.randint(1, 3)):
                user.act()
            seen = await shown(editor, "", user.buffers)
            assert seen == await shown_afresh(judge, user), user.history
            outcomes.update(seen.values())
        assert len(outcomes) > 5 and any("out-of-bounds" in outcome for outcome in outcomes)
    finally:
        await judge.stop()
