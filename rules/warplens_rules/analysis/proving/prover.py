"""Looks for the widest proofs that cover every launch of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from warplens_rules.analysis.made_up import bound_on_threads
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.proving import proofs
from warplens_rules.analysis.proving.inquiries import Inquiries
from warplens_rules.analysis.proving.natural import blocks_for_arrays, few_values, unused_axes
from warplens_rules.analysis.proving.settings import BLOCK, GRID, Setting, anywhere, in_sight, like, of_launch
from warplens_rules.analysis.proving.wording import Proof
from warplens_rules.model.ir import Node
from warplens_rules.model.run_request import Shape
from warplens_rules.modes.launch import Launch
from warplens_rules.solve.inquiry import Inquiry
from warplens_rules.values.terms import ONE, constant, term

# Of instantiations and blocks, each of which takes a summary; and of launches that are proved one by one.
_MOST_KINDS, _MOST_LAUNCHES = 64, 24
# For each verdict, in about a millisecond; and how many operations of a symbolic run take as long.
_BUDGET, _OPERATIONS = 1000, 30
Property = Callable[[Inquiry], bool]
_KINDS: dict[Property, str] = {
    proofs.is_free_of_races: "races",
    proofs.barriers_converge: "barriers",
    proofs.has_no_overrun: "overruns",
}


class Cover(NamedTuple):
    """`is_general` if it also holds for other sizes than those of the launches in sight."""

    proofs: list[Proof]
    is_general: bool


class Prover:
    """`launches` are those in sight, or one that is made up for each instantiation."""

    def __init__(self, launches: Sequence[Launch], inquiries: Inquiries, options: Options) -> None:
        self._launches, self._inquiries, self._options = launches, inquiries, options
        self.is_alone = launches[0].origin == "made-up"
        self.obstacle: tuple[Node, str] | None = None
        self._spent = 0.0

    def inquiry(self, launch: Launch) -> Inquiry:
        if launch.origin != "made-up":
            return self._inquiries.of(of_launch(launch))
        setting = self._anywhere(launch)
        return self._inquiries.of(self._implied(setting) or setting)

    def cover(self, holds: Property) -> Cover | None:
        self._spent = 0
        if self.is_alone:
            proved: list[Proof] = []
            for launch in self._launches:
                if (cover := self._cover_alone(launch, holds)) is None:
                    return None
                proved += cover.proofs
            return Cover(proved, True)
        found: list[Setting] = []
        is_general, left = True, _MOST_LAUNCHES
        for general, members in self._kinds():
            if self._proves(general, holds) and self._fit(general, members):
                found.append(general)
                continue
            is_general, left = False, left - len(members)
            if left < 0 or self.obstacle or not self._each(members, holds, found):
                return None
        return self._cover(found, is_general)

    def cover_each(self, holds: Property) -> Cover | None:
        """For what depends on the lengths of the buffers."""
        if self.is_alone:
            return self.cover(holds)
        found: list[Setting] = []
        self._spent = 0
        is_few = len(self._settings) <= _MOST_LAUNCHES
        return self._cover(found, False) if is_few and self._each(self._settings, holds, found) else None

    def _cover(self, found: list[Setting], is_general: bool) -> Cover | None:
        proved = [(each, self._inquiries.of(each)) for each in found]
        hidden = (
            proofs.has_hidden_overlap(x.summary, launch) for _, x in proved[:1] for launch in self._launches
        )
        return Cover(proved, is_general) if proved and not any(hidden) else None

    def _each(self, settings: Iterable[Setting], holds: Property, found: list[Setting]) -> bool:
        """A launch that is illegal, or that fails the kernel's assertions, does nothing."""
        for setting in settings:
            if self._inquiries.of(setting).is_satisfiable is not False:
                if not self._proves(setting, holds):
                    return False
                found.append(setting)
        return True

    def _proves(self, setting: Setting, holds: Property) -> bool:
        if self._spent > _BUDGET:
            return False
        inquiry = self._inquiries.of(setting)
        self.obstacle = self.obstacle or proofs.obstacle(inquiry.summary, setting.launch)
        is_proved = not self.obstacle and bool(inquiry.is_satisfiable) and holds(inquiry)
        self._spent += inquiry.summary.operation_count / _OPERATIONS + inquiry.costs.get(_KINDS[holds], 0)
        return is_proved

    # Launches in sight

    @cached_property
    def _settings(self) -> list[Setting]:
        return in_sight(self._launches)

    def _kinds(self) -> Iterator[tuple[Setting, list[Setting]]]:
        kinds: dict[Setting, list[Setting]] = {}
        for setting in self._settings:
            kinds.setdefault(like(setting, ()), []).append(setting)
        for kind, members in kinds.items() if len(kinds) <= _MOST_KINDS else ():
            unused = unused_axes(self._inquiries.summary(kind))
            flat = [
                x for x in GRID if x in unused and all((x, ONE) in each.context.values for each in members)
            ]
            yield like(members[0], flat), members

    def _fit(self, general: Setting, members: list[Setting]) -> bool:
        """Whether the launches keep to what the general proof assumes, as far as their constants show."""
        inquiry = self._inquiries.of(general)
        natural = {each.operands[0] for each in inquiry.context.constraints if each.op == ">="}
        for member in members:
            if any(symbol in natural and (value.number or 0) < 0 for symbol, value in member.context.values):
                return False
        if not inquiry.symbols.assumed:
            return True
        largest = sorted(members, key=lambda x: -prod(abs(v.number or 1) for _, v in x.context.values))[:2]
        return all(proofs.overflows(self._inquiries.of(x)) <= proofs.overflows(inquiry) for x in largest)

    # None in sight

    def _anywhere(self, launch: Launch) -> Setting:
        setting = anywhere(launch, self._options.block, self._options.grid)
        free = self._inquiries.of(setting)
        named = {part for x in self._inquiries.written.terms for part in x.parts}
        unused = [x for x in unused_axes((free.general or free).summary) if x not in named]
        for sizes in (BLOCK, GRID):
            pairs = zip(sizes, setting.shape(sizes), strict=True)
            setting = setting.with_shape(sizes, [size or int(x in unused) for x, size in pairs])
        if (most := bound_on_threads(launch.instance)) and not self._options.block:
            bounded = term("<=", None, term("*", None, term("*", None, *BLOCK[:2]), BLOCK[2]), constant(most))
            context = setting.context._replace(constraints=(bounded,))
            setting = replace(setting, context=context, assumes=(f"a block has at most {most} threads",))
        return setting

    def _cover_alone(self, launch: Launch, holds: Property) -> Cover | None:
        setting = self._anywhere(launch)
        if self._proves(setting, holds):
            return Cover([(setting, self._inquiries.of(setting))], True)
        implied = None if self.obstacle else self._implied(setting)
        if implied and self._proves(implied, holds):
            return Cover([(implied, self._inquiries.of(implied))], True)
        return None if self.obstacle else self._by_cases(implied or setting, holds)

    def _by_cases(self, setting: Setting, holds: Property) -> Cover | None:
        """Masks, products and halving loops are easy once the parameter in them has a value."""
        symbol, values = few_values(self._inquiries.of(setting)) or (None, ())
        found: list[Setting] = []
        cases = (setting.with_value(symbol, each) for each in values if symbol)
        if values:
            # The attempt without cases may have used up the budget.
            self._spent = 0
        return self._cover(found, True) if self._each(cases, holds, found) else None

    def _implied(self, setting: Setting) -> Setting | None:
        """With the block that a library, `__launch_bounds__` or the shared arrays were written for."""
        inquiry, shape = self._inquiries.of(setting), setting.shape(BLOCK)
        if None not in shape or proofs.obstacle(inquiry.summary, setting.launch):
            return None
        rank, most = (
            3 if shape[2] is None else 2 if shape[1] is None else 1,
            bound_on_threads(setting.launch.instance),
        )
        block: Shape | None = inquiry.summary.expected_block or ((most, 1, 1) if most and rank == 1 else None)
        if block is None and next(inquiry.shared_overruns(), None):
            shapes = (x for x in blocks_for_arrays(inquiry.summary, rank) if prod(x) <= (most or 1024))
            block = next(
                (x for x in shapes if self._stays_inside(inquiry, setting.with_shape(BLOCK, x))), None
            )
        return replace(setting.with_shape(BLOCK, block), assumes=()) if block else None

    def _stays_inside(self, free: Inquiry, setting: Setting) -> bool:
        inquiry = Inquiry(free.summary, free.context._replace(values=setting.context.values), free.cancelled)
        return bool(inquiry.is_satisfiable) and next(inquiry.shared_overruns(), None) is None
