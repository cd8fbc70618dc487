from dataclasses import replace

from tests.support.rules import needs_nvcc
from tests.support.runs import planner_for
from warplens.run.runner import Runner

pytestmark = needs_nvcc


def run_main(bench, body, runner=None):
    bench.path.write_text(f"#include <cstdio>\nint main() {{\n{body}\n}}\n")
    return (runner or bench.runner).run_program(planner_for(bench.path)[0].program(), "gpu")


def test_a_program_runs_in_its_folder_and_its_status_counts(cpu):
    cpu.path.with_name("input.txt").write_text("7")
    result = run_main(cpu, 'printf("read %c", fgetc(fopen("input.txt", "r"))); return 3;')
    assert (result.status, result.output) == ("exit-status", "read 7")
    assert "status 3" in result.problems[0].message


def test_a_compile_error_is_put_on_its_line(cpu):
    result = run_main(cpu, "return nope;")
    assert (result.status, cpu.marked(result.problems[0])) == ("compile-error", "return nope;")


def test_time_and_output_are_capped(cpu):
    with Runner(replace(cpu.runner.settings, run_timeout=1)) as runner:
        result = run_main(cpu, 'for (;;) puts("again");', runner)
    assert result.status == "timeout" and result.output.endswith("[cut off at 64 KiB]\n")
