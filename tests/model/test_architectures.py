import shutil
import subprocess

import pytest

from warplens_rules.model.architectures import ARCHITECTURES, architecture


def test_the_oldest_architecture_has_smaller_limits():
    tesla = architecture("sm_13")
    assert (tesla.max_threads_per_block, tesla.max_grid, tesla.shared_per_block) == (
        512,
        (65535, 65535, 1),
        16384,
    )
    assert not tesla.compiles_with((13, 0))


@pytest.mark.parametrize(
    ("name", "before", "first"),
    [("sm_72", (9, 0), (9, 1)), ("sm_107", (13, 3), (13, 4)), ("sm_107f", (13, 3), (13, 4))],
)
def test_an_architecture_starts_with_the_toolkit_that_brought_it(name, before, first):
    assert architecture(name).compiles_with(first)
    assert not architecture(name).compiles_with(before)


def test_sm_107_has_more_shared_memory_and_fewer_warps_than_its_family():
    target = architecture("sm_107a")
    assert (target.shared_opt_in, target.max_warps_per_sm, target.max_blocks_per_sm) == (327 * 1024, 32, 16)


def test_other_spellings_name_the_same_limits():
    assert architecture("compute_86") == architecture("sm_86")
    assert architecture("sm_90a").name == "sm_90a"
    assert architecture("sm_90a").shared_opt_in == 227 * 1024
    assert not architecture("sm_100f").compiles_with((12, 8))


@pytest.mark.parametrize("name", ["", "80", "sm_81", "sm_80a", "sm_90f", "gfx90a", "sm_80\n"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match="unknown architecture"):
        architecture(name)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_table_agrees_with_nvcc_on_what_it_compiles():
    release = subprocess.check_output(["nvcc", "--version"], text=True).split("release ")[1].split(",")[0]
    toolkit = tuple(map(int, release.split(".")))
    listed = set(subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split())
    assert {name for name, each in ARCHITECTURES.items() if each.compiles_with(toolkit)} == listed


@pytest.mark.skipif(not shutil.which("nvcc") or not shutil.which("ptxas"), reason="needs nvcc")
def test_the_table_agrees_with_ptxas_on_what_a_multiprocessor_holds(tmp_path):
    (tmp_path / "empty.cu").write_text("__global__ void __launch_bounds__(111, 222) empty() {}")
    names = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
    oldest = min(names, key=lambda name: architecture(name).number)
    subprocess.run(["nvcc", "-ptx", f"-arch={oldest}", "empty.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "empty.ptx").read_text()

    def fits(name, threads, blocks):
        """ptxas warns of launch bounds that the target can't meet."""
        bounded = ptx.replace("maxntid 111", f"maxntid {threads}").replace("persm 222", f"persm {blocks}")
        (tmp_path / "bounded.ptx").write_text(bounded)
        command = ["ptxas", f"-arch={name}", "bounded.ptx"]
        return not subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stderr

    for name in names:
        target = architecture(name)
        for threads, most in ((32, target.max_blocks_per_sm), (128, target.max_warps_per_sm // 4)):
            assert fits(name, threads, most) and not fits(name, threads, most + 1), (name, threads)
