"""The survey: follows a host function through its helpers and records what it does with the GPU."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.judge.streams import Schedule
from warplens_rules.library.host.heap import Heap
from warplens_rules.library.host.host import Device, Host
from warplens_rules.library.host.log import Log
from warplens_rules.model import ir
from warplens_rules.model.architectures import Architecture
from warplens_rules.model.types import INT, UNKNOWN, PointerType
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.calls import Calls
from warplens_rules.modes.survey.globals import Globals
from warplens_rules.modes.survey.inputs import Inputs
from warplens_rules.modes.survey.kernels import Kernels, Surroundings
from warplens_rules.modes.survey.launches import Launches
from warplens_rules.modes.survey.loops import Loops
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.modes.survey.objects import Objects
from warplens_rules.modes.survey.paths import Paths
from warplens_rules.modes.survey.replay import Replay
from warplens_rules.modes.survey.set_up import Preparation
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.modes.survey.unseen import Unseen
from warplens_rules.semantics.entities import Foreign, Instance
from warplens_rules.values.value import Value, ref_at

P = ParamSpec("P")
T = TypeVar("T")


def _hook(part: str, method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """A part's method as the machine's own, with no call in between."""
    return cast("Callable[Concatenate[Any, P], T]", property(attrgetter(f"{part}.{method.__name__}")))


class HostMachine(Machine):
    private_space = "host"
    side = "host"

    def __init__(
        self,
        trace: Trace,
        sampler: Sampler,
        linker: Surroundings,
        architecture: Architecture,
        budget: int,
        replayed: Launch | None = None,
    ) -> None:
        super().__init__(budget)
        schedule = Schedule()
        log = Log(self, trace.events, schedule.record)
        self.trace = trace
        self.host = h = Host(self, self, log, Heap(log), Device(architecture))
        self.replay = h.data = replay = Replay(h, replayed) if replayed else None
        self.inputs = Inputs(h, trace, sampler)
        self.paths = Paths(h, self.inputs, replay)
        self.accesses = Accesses(h, self.paths, replay)
        self.globals = Globals(self, trace.root)
        self.launches = Launches(h, self.inputs, self.globals, linker, replay)
        self.kernels = Kernels(self.accesses, self.launches, linker)
        self.callees = Calls(h, self.accesses, linker, schedule)
        self.loops = Loops(h, self.accesses, self.callees, replay)
        self.objects = Objects(h, self.accesses)
        self.unseen = Unseen(h, self.callees, self.globals)

    known = _hook("inputs", Inputs.known)
    arithmetic = _hook("inputs", Inputs.arithmetic)
    measured = _hook("inputs", Inputs.measured)
    compare = _hook("inputs", Inputs.compare)
    as_condition = _hook("inputs", Inputs.as_condition)
    negate = _hook("inputs", Inputs.negate)
    undecided = _hook("inputs", Inputs.undecided)
    either_value = _hook("inputs", Inputs.either_value)
    switch_value = _hook("inputs", Inputs.switch_value)
    offer_labels = _hook("inputs", Inputs.offer_labels)
    fork = _hook("paths", Paths.fork)
    fork_unknown = _hook("paths", Paths.fork_unknown)
    repeat_unknown = _hook("paths", Paths.repeat_unknown)
    doubt_rest = _hook("paths", Paths.doubt_rest)
    leave = _hook("paths", Paths.leave)
    resume = _hook("paths", Paths.resume)
    abort = _hook("paths", Paths.abort)
    end_life = _hook("paths", Paths.end_life)
    remember = _hook("paths", Paths.remember)
    load = _hook("accesses", Accesses.load)
    store = _hook("accesses", Accesses.store)
    forget = _hook("accesses", Accesses.forget)
    uninitialised = _hook("accesses", Accesses.uninitialised)
    static = _hook("globals", Globals.static)
    static_local = _hook("globals", Globals.static_local)
    launch = _hook("kernels", Kernels.launch)
    run_body = _hook("callees", Calls.run_body)
    call_named = _hook("callees", Calls.call_named)
    stand_in_for = _hook("callees", Calls.stand_in_for)
    elsewhere = _hook("callees", Calls.elsewhere)
    allocated_into = _hook("callees", Calls.allocated_into)
    loop_mark = _hook("loops", Loops.loop_mark)
    pace = _hook("loops", Loops.pace)
    skipped = _hook("loops", Loops.skipped)
    rounds_to_skip = _hook("loops", Loops.rounds_to_skip)
    initialise = _hook("objects", Objects.initialise)
    coerce = _hook("objects", Objects.coerce)
    captured = _hook("objects", Objects.captured)
    assign_object = _hook("objects", Objects.assign_object)
    elements = _hook("objects", Objects.elements)
    call_method = _hook("objects", Objects.call_method)
    whole_object = _hook("objects", Objects.whole_object)
    foreign_construct = _hook("objects", Objects.foreign_construct)
    foreign_dereference = _hook("objects", Objects.foreign_dereference)
    foreign_field = _hook("unseen", Unseen.foreign_field)
    new = _hook("objects", Objects.new)
    delete = _hook("objects", Objects.delete)
    destroy = _hook("objects", Objects.destroy)
    unknown_function = _hook("unseen", Unseen.unknown_function)
    foreign_method = _hook("unseen", Unseen.foreign_method)
    opaque_call = _hook("unseen", Unseen.opaque_call)
    writable = _hook("unseen", Unseen.writable)
    passes_by_value = _hook("unseen", Unseen.passes_by_value)

    def execute(self, root: Instance) -> Trace:
        function, scope = root.function, root.scope
        struct, free_value = scope.enclosing_struct(), self.accesses.free_value
        this = ref_at(free_value("this", PointerType(struct)), struct) if struct else None
        given = self.accesses.free_arguments(root)
        if function.name == "main" and given:
            given[0] = Value(INT, None)
        try:
            with np.errstate(all="ignore"):
                if set_up := self.kernels.surroundings.set_ups.get(function):
                    self.callees.is_setting_up = True
                    Preparation(self.host, self.accesses, set_up).run(root, this)
                    self.callees.is_setting_up, self.budget = False, self.budget + self.ops
                if self.mask:
                    self.invoke(root, root, given, function, this)
                if self.globals.from_start:
                    self.globals.destroy_all(Frame(scope))
        except (OutOfBudget, RecursionError):
            pass
        self.trace.aborted, self.trace.ops = self.paths.aborted, self.ops
        self.trace.inputs = self.inputs.sampler.inputs
        return self.trace

    def may_call(self, function: ir.Function) -> bool:
        return function.runs_on_host and not function.is_kernel

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        return super().foreign_call(name, given, node, f) if self.mask else Value(UNKNOWN, None)
