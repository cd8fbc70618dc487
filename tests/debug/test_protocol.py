import pytest

from tests.support.dap import Debuggee, Failed

TWO = """\
__global__ void first(int *x) { x[threadIdx.x] = SIZE; }
__global__ void second(int *x)
{
    x[threadIdx.x] = 2;
}
void launch(int *x) { second<<<1, 8>>>(x); }
"""


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"program": None}, "needs `program`"),
        ({"program": "/no/such.cu"}, "no such file"),
        ({"program": "/"}, "is a folder"),
        ({"program": 5}, "`program` has to be text"),
        ({}, "several kernels: `first`, `second`"),
        ({"kernel": "third"}, "no kernel `third`; it has `first`, `second`"),
        ({"kernel": "second", "thread": 8}, r"no thread \(8,0,0\)"),
        ({"kernel": "second", "block": "last"}, "one to three whole numbers"),
        ({"line": 0}, "counts from 1"),
        ({"finding": "nonsense"}, "no rule `nonsense`"),
    ],
)
def test_a_bad_launch_says_why(debug, arguments, reason):
    debug.write(TWO)
    with pytest.raises(Failed, match=reason):
        debug.request("launch", **{"program": str(debug.path)} | arguments)


def test_a_bad_comment_or_kernel_says_why(debug):
    for text, reason in {
        "// warplens: run <<<1, 1>>>()\n__global__ void k(int n) {}": "no value for `n`",
        "// warplens: run <<<1, 1>>>()\n__global__ void k() { if ( }": "syntax error",
        "int main() {}": "has no kernel",
    }.items():
        debug.write(text)
        with pytest.raises(Failed, match=reason):
            debug.launch()


def test_the_cursor_and_the_settings_choose(debug):
    debug.write(TWO)
    assert debug.launch(line=6, stopOnEntry="auto")[2] == "x[threadIdx.x] = 2;"
    assert "from the launch on line 6" in debug.output
    debug.launch(line="1", stopOnEntry=True, settings={"defines": ["SIZE=7"]})
    assert debug.value("SIZE") == "7"


def test_a_file_with_a_byte_order_mark_and_crlf(debug):
    debug.write(TWO)
    debug.path.write_bytes(b"\xef\xbb\xbf" + TWO.replace("\n", "\r\n").encode())
    assert debug.break_at("x[threadIdx.x] = 2")[0]["line"] == 4
    assert debug.launch(kernel="second")[::2] == ("breakpoint", "x[threadIdx.x] = 2;")


def test_a_session_from_start_to_end(tmp_path):
    debug = Debuggee(tmp_path, linesStartAt1=False, columnsStartAt1=False, pathFormat="uri")
    assert debug.capabilities["supportsStepBack"]
    debug.write(TWO, "my kernel.cu")
    debug.send(b"not JSON")
    for command, reason in (("next", "No kernel is paused"), ("attach", "does not take `attach`")):
        with pytest.raises(Failed, match=reason):
            debug.request(command)
    source = {"path": debug.path.as_uri()}
    placed = debug.request("setBreakpoints", source=source, breakpoints=[{"line": 0}, {"line": 2}])[
        "breakpoints"
    ]
    assert [(each["verified"], each["line"]) for each in placed] == [(True, 0), (True, 3)]
    debug.start(kernel="second")
    assert not debug.event("breakpoint")["breakpoint"]["verified"]
    (frame,) = debug.request("stackTrace", threadId=debug.event("stopped")["threadId"])["stackFrames"]
    assert (frame["source"]["path"], frame["line"], frame["column"]) == (source["path"], 3, 4)
    debug.request("disconnect")
    assert debug.process.wait(30) == 0
    debug.close()
