import subprocess

from tests.benchmarks.fix_commits import outcome

KERNEL = """\
__global__ void reverse(float *v) {
    __shared__ float s[64];
    s[threadIdx.x] = v[threadIdx.x]; BARRIER
    v[threadIdx.x] = s[63 - threadIdx.x];
}
void run(float *v) { reverse<<<1, 64>>>(v); }
"""


def test_a_bug_counts_only_on_its_lines_and_if_the_commit_mends_it(tmp_path):
    clone = tmp_path / "some+project"
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "init", "-q", clone], check=True)
    for barrier in ("", "// No barrier yet.", "__syncthreads();"):
        (clone / "a.cu").write_text(KERNEL.replace("BARRIER", barrier))
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", "Change it"], check=True)
    bug = {"repo": "some/project", "root": "", "path": "a.cu", "fix": "HEAD", "lines": [3, 4]}
    assert outcome(tmp_path, bug) == "found"
    assert outcome(tmp_path, bug | {"fix": "HEAD^"}) == "missed"
    assert outcome(tmp_path, bug | {"lines": [1]}) == "missed"
