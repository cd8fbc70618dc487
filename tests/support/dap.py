"""A client of `warplens debug`, over the real wire. Lines are named by a piece of their text."""

import json
import subprocess
import sys
from pathlib import Path


class Failed(Exception):
    pass


class Debuggee:
    def __init__(self, folder, **initialize):
        self.folder, self.events, self.output, self._seq = folder, [], "", 0
        self._log = folder / "adapter.log"
        with self._log.open("wb") as log:
            command = [Path(sys.executable).with_name("warplens"), "debug"]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self.capabilities = self.request("initialize", adapterID="warplens", **initialize)
        self.event("initialized")
        self._is_configured = False

    def close(self):
        self.process.stdin.close()
        self.process.stdout.close()
        assert self.process.wait(30) == 0
        assert "Traceback" not in self._log.read_text(), self._log.read_text()

    def send(self, data):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        self.process.stdin.flush()

    def _read(self):
        header = self.process.stdout.readline()
        assert header.startswith(b"Content-Length: "), self._log.read_text()
        assert self.process.stdout.readline() == b"\r\n"
        message = json.loads(self.process.stdout.read(int(header.split()[1])))
        if message.get("event") == "output":
            self.output += message["body"]["output"]
        if message["type"] == "event":
            self.events.append(message)
        return message

    def request(self, command, **arguments):
        self._seq += 1
        message = {"seq": self._seq, "type": "request", "command": command, "arguments": arguments}
        self.send(json.dumps(message).encode())
        while (answer := self._read()).get("request_seq") != self._seq:
            pass
        assert answer["command"] == command
        if not answer["success"]:
            raise Failed(answer["message"])
        return answer["body"]

    def event(self, *names):
        while not (found := next((each for each in self.events if each["event"] in names), None)):
            self._read()
        del self.events[: self.events.index(found) + 1]
        return found["body"] | {"event": found["event"]}

    def write(self, text, name="kernel.cu"):
        self.path = self.folder / name
        self.path.write_text(text)

    def line_of(self, piece):
        return self.path.read_text().partition(piece)[0].count("\n") + 1

    def break_at(self, *pieces, **options):
        wanted = [{"line": self.line_of(piece), **options} for piece in pieces]
        return self.request("setBreakpoints", source={"path": str(self.path)}, breakpoints=wanted)[
            "breakpoints"
        ]

    def start(self, **arguments):
        """One adapter serves many launches, since starting it takes longer than most tests."""
        self.output, self.events = "", []
        self.request("launch", program=str(self.path), **arguments)
        if not self._is_configured:
            self._is_configured = self.request("configurationDone") is not None

    def launch(self, **arguments):
        self.start(**arguments)
        return self.wait()

    def wait(self):
        """The reason, the thread and the text of the line; or the exit code."""
        self.stop = self.event("stopped", "exited")
        if self.stop["event"] == "exited":
            self.event("terminated")
            return self.stop["exitCode"]
        self.thread = self.stop["threadId"]
        self.threads = {each["id"]: each["name"] for each in self.request("threads")["threads"]}
        self.frames = self.request("stackTrace", threadId=self.thread)["stackFrames"]
        top = self.frames[0]
        self.line = Path(top["source"]["path"]).read_text().splitlines()[top["line"] - 1].strip()
        return self.stop["reason"], self.threads[self.thread], self.line

    def move(self, command):
        self.request(command, threadId=self.thread)
        return self.wait()

    def lines(self, command, count):
        return [self.move(command)[2] for _ in range(count)]

    def evaluate(self, expression, context="repl", frame=0):
        return self.request(
            "evaluate", expression=expression, context=context, frameId=self.frames[frame]["id"]
        )

    def value(self, expression, **options):
        return self.evaluate(expression, **options)["result"]

    def command(self, text):
        """One that moves."""
        self.evaluate(text)
        self.event("continued")
        return self.wait()

    def children(self, parent, **paging):
        found = self.request("variables", variablesReference=parent["variablesReference"], **paging)
        return {each["name"]: each for each in found["variables"]}

    def values(self, parent, **paging):
        return [each["value"] for each in self.children(parent, **paging).values()]

    def scope(self, name, frame=0):
        scopes = self.request("scopes", frameId=self.frames[frame]["id"])["scopes"]
        return self.children(next(each for each in scopes if each["name"] == name))
