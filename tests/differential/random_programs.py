"""Random programs that are free of undefined behaviour, and in which the threads take different ways.

A program is the body of a function of the thread's number `t`. It shows values with `NOTE(slot, value)`.
`hidden` comes from memory, so the sampling evaluator does not know it.
"""

import random
from typing import NamedTuple

SLOTS = 64
SIZE = 4
SMALL = ["bool", "char", "signed char", "unsigned char", "short", "unsigned short"]
WIDE = ["int", "unsigned", "long", "unsigned long", "long long", "unsigned long long"]
REALS = ["float", "double"]
TYPES = [*SMALL, *WIDE, "int", "unsigned", *REALS]
LITERALS = {
    "int": [
        "0",
        "1",
        "2",
        "7",
        "-3",
        "017",
        "0b101",
        "1'000",
        "65536",
        "2147483647",
        "'ab'",
        "Green",
        "Blue",
    ],
    "char": ["'a'", r"'\n'", r"'\377'", r"'\x80'", r"'\0'"],
    "bool": ["true", "false"],
    "unsigned": ["3u", "0x80000000", "0xFFFFFFFF", "037777777776"],
    "long": ["5L", "2147483648", "-4294967297"],
    "unsigned long": ["sizeof(short)", "0x8000000000000001", "9UL"],
    "long long": ["1152921573326323713LL"],
    "unsigned long long": ["9ull", "18446744073709551615LLU"],
    "float": ["0.1f", "-0.0f", "1e30f", "0x1.8p1f", ".5F", "1.00000005960464478f"],
    "double": ["0.0", "0.3", "1e-3", "0x1p-1074", "2.", "16777217.0"],
}
PRELUDE = """
typedef unsigned long long Word;
enum Colour { Red, Green = 5, Blue };
__device__ double bounded(double x, int low) { return x > low && x < 100 ? x : 1; }
__device__ Word bits(double x) { Word word = 1; if (x == x) memcpy(&word, &x, 8); return word; }
__device__ Word mixed(Word x) { x *= 0x9E3779B97F4A7C15; return x ^ x >> 29; }
"""
_MOST_ROUNDS = 40


class Term(NamedTuple):
    text: str
    type: str


def promoted(type_):
    return "int" if type_ in SMALL else type_


def common(*types):
    order = [*WIDE, *REALS]
    found = max(map(promoted, types), key=order.index)
    return "unsigned long long" if found == "long long" and "unsigned long" in types else found


def overflows(type_):
    return promoted(type_) in ("int", "long", "long long")


def fitting(term, type_):
    """A float is brought into the range of an integer type before it is converted."""
    if term.type in REALS and type_ not in (*REALS, "bool"):
        return f"bounded({term.text}, {0 if 'unsigned' in type_ else -100})"
    return term.text


class Program:
    def __init__(self, seed):
        self.name, self.rng = f"p{seed}", random.Random(seed)
        self.names = self.slots = 0
        self.fields = {f"f{at}": self.rng.choice(TYPES) for at in range(3)}
        self.item = self.rng.choice(TYPES)
        members = "".join(f"{type_} {name}; " for name, type_ in self.fields.items())
        self.struct = f"{self.name}_s"
        self.declarations = f"struct {self.struct} {{ {members}{self.item} items[{SIZE}]; }};\n"
        self.helpers, self.changers = [], []
        for _ in range(2):
            self.declarations += self._helper()
        self._start([Term("t", "int"), Term("hidden", "unsigned")], None, _MOST_ROUNDS)
        lines = [self._declare(Term(f"mixed(t + {at})", "unsigned long long")) for at in range(3)]
        lines += [self._aggregate() for _ in range(2)]
        lines += [self._statement(3) for _ in range(7)]
        lines += [self._note(place()) for place in self.places]
        self.body = "\n".join(lines)

    def _start(self, constants, result, rounds):
        self.constants, self.result, self.rounds = constants, result, rounds
        # Each of `places` makes an lvalue. The others hold names, with the type of the elements.
        self.places, self.structs, self.arrays, self.exits = [], [], [], []

    def _name(self):
        self.names += 1
        return f"v{self.names}"

    def _helper(self):
        name, (result, first, second) = f"{self.name}_{self._name()}", self.rng.choices(TYPES, k=3)
        changes = self.rng.random() < 0.5
        self._start([Term("t", "int"), Term("a", first)], result, 3)
        self.places.append(lambda: Term("b", second))
        body = "\n".join([*(self._statement(2) for _ in range(2)), self._return()])
        (self.changers if changes else self.helpers).append((name, result, first, second))
        return f"__device__ {result} {name}(int t, {first} a, {second} {'&' * changes}b) {{\n{body}\n}}\n"

    # Expressions have no side effects.

    def _leaf(self):
        roll = self.rng.random()
        if roll < 0.2:
            type_ = self.rng.choice([*LITERALS])
            return Term(f"({self.rng.choice(LITERALS[type_])})", type_)
        return (
            self.rng.choice(self.places)() if self.places and roll < 0.7 else self.rng.choice(self.constants)
        )

    def _index(self):
        whole = [term.text for term in self.constants if term.type not in REALS and term.text != "hidden"]
        return self.rng.choice([str(self.rng.randrange(SIZE)), f"{self.rng.choice(whole)} & {SIZE - 1}"])

    def _whole(self, depth):
        term = self._term(depth)
        return Term(f"(int){fitting(term, 'int')}", "int") if term.type in REALS else term

    def _term(self, depth):
        if depth <= 0:
            return self._leaf()
        rng = self.rng
        kind = rng.choice(
            ["ring", "ring", "bits", "shift", "divide", "test", "cast", "unary", "choice", "call"]
        )
        make = self._whole if kind in ("bits", "shift") else self._term
        a, b = make(depth - 1), make(rng.randrange(depth))
        type_ = common(a.type, b.type)
        if kind == "ring":
            if overflows(type_):
                a, b, type_ = (
                    Term(f"(short){a.text}", "short"),
                    Term(f"({b.text} % 999)", b.type),
                    common(b.type),
                )
            return Term(f"({a.text} {rng.choice('+-*')} {b.text})", type_)
        if kind == "bits":
            return Term(f"({a.text} {rng.choice('&|^')} {b.text})", type_)
        if kind == "shift":
            symbol = ">>" if overflows(a.type) else rng.choice(["<<", ">>"])
            return Term(
                f"({a.text} {symbol} ({b.text} & {63 if 'long' in a.type else 31}))", promoted(a.type)
            )
        if kind == "divide":
            if type_ in REALS:
                return Term(f"({a.text} / {b.text})", type_)
            return Term(f"({a.text} {rng.choice('/%')} (({b.text} | 2) ^ ({b.text} & 1)))", type_)
        if kind == "test":
            return Term(
                f"({a.text} {rng.choice(['<', '<=', '>', '>=', '==', '!=', '&&', '||'])} {b.text})", "bool"
            )
        if kind == "cast":
            type_ = rng.choice(TYPES)
            form = rng.choice(["(({}){})", "static_cast<{}>({})"])
            return Term(form.format(type_, fitting(a, type_)), type_)
        if kind == "unary":
            symbol = rng.choice(
                "!+" + "~" * (a.type not in REALS) + "-" * (a.type in SMALL or not overflows(a.type))
            )
            return Term(f"({symbol}{a.text})", "bool" if symbol == "!" else promoted(a.type))
        if kind == "call" and self.helpers and self.rounds > _MOST_ROUNDS // 4:
            name, result, first, second = rng.choice(self.helpers)
            return Term(f"{name}(t, {fitting(a, first)}, {fitting(b, second)})", result)
        sides = " : ".join(side.text for side in (a, b))
        return Term(f"({self._condition()} ? {sides})", a.type if a.type == b.type else type_)

    def _condition(self):
        if self.rng.random() < 0.5:
            return self._term(1).text
        term = self.rng.choice([term for term in self.constants if term.type not in REALS])
        return f"{term.text} % {self.rng.choice([2, 3, 7, 23])} {self.rng.choice(['==', '<', '!='])} 1"

    def _value(self, type_):
        return fitting(self._term(self.rng.randint(0, 3)), type_)

    # Statements

    def _declare(self, initial=None):
        name, type_ = self._name(), self.rng.choice(TYPES)
        text = f"{type_} {name} = {initial.text if initial else self._value(type_)};"
        if not initial and self.rng.random() < 0.5:
            first, second = (f"{name} = {self._value(type_)};" for _ in range(2))
            text = f"{type_} {name}; if ({self._condition()}) {first} else {second}"
        self.places.append(lambda: Term(name, type_))
        return text

    def _items(self, types):
        return ", ".join(f"({type_}){self._value(type_)}" for type_ in types)

    def _aggregate(self):
        name, rng, type_ = self._name(), self.rng, self.rng.choice(TYPES)
        if rng.random() < 0.5:
            text = f"{type_} {name}[{SIZE}] = {{{self._items([type_] * rng.randint(0, SIZE))}}};"
            self.arrays.append(Term(name, type_))
            self.places.append(lambda: Term(f"{name}[{self._index()}]", type_))
            return text
        text = f"{self.struct} {name} = {{{self._items([*self.fields.values()][: rng.randint(0, 3)])}}};"
        self.structs.append(name)
        self.arrays.append(Term(f"{name}.items", self.item))
        self.places.append(
            lambda: Term(f"{name}.{(field := rng.choice([*self.fields]))}", self.fields[field])
        )
        self.places.append(lambda: Term(f"{name}.items[{self._index()}]", self.item))
        return text

    def _alias(self):
        name, rng = self._name(), self.rng
        if self.arrays and rng.random() < 0.6:
            array, type_ = rng.choice(self.arrays)
            text = f"{type_} *{name} = {array} + ({self._index()});"
            self.places.append(lambda: Term(rng.choice([f"(*{name})", f"{name}[{array} - {name}]"]), type_))
            self.constants += [Term(f"({name} - {array})", "long"), Term(f"({name} > &{array}[1])", "bool")]
            return text
        place, type_ = rng.choice(self.places)()
        by_pointer = rng.random() < 0.5
        self.places.append(lambda: Term(f"(*{name})" if by_pointer else name, type_))
        return f"{type_} *{name} = &{place};" if by_pointer else f"{type_} &{name} = {place};"

    def _assign(self):
        rng = self.rng
        place, type_ = rng.choice(self.places)()
        forms = [f"{place} = {self._value(type_)};"]
        if type_ in REALS:
            forms += [f"{place} {rng.choice('+-*/')}= {self._term(1).text};", f"{place}++;"]
        else:
            whole = self._whole(1).text
            forms += [f"{place} {rng.choice('&|^')}= {whole};", f"{place} {rng.choice(['>>', '/', '%'])}= 3;"]
            forms += [f"{place} {rng.choice('+-*')}= (Word){whole};"]
            if type_ != "bool" and (type_ in SMALL or not overflows(type_)):
                forms += [rng.choice([f"{place}++;", f"--{place};", f"{place} += 3;"])] * 2
        for name, _, first, second in self.changers:
            forms += (
                [f"{name}(t, {self._value(first)}, {place});"]
                * 3
                * (second == type_ and self.rounds > _MOST_ROUNDS // 4)
            )
        if len(self.structs) > 1:
            a, b, c = rng.choices(self.structs, k=3)
            forms += [f"{a} = {b};", f"{a} = {self._condition()} ? {b} : {c};"]
        return rng.choice(forms)

    def _note(self, term=None):
        if self.result:
            return self._assign()
        text, type_ = term or self._term(2)
        self.slots += 1
        return f"NOTE({self.slots % SLOTS}, {f'bits({text})' if type_ in REALS else text});"

    def _return(self):
        return f"return {self._value(self.result)};" if self.result else "return;"

    def _exit(self):
        ways = [*self.exits, *self.exits, self._return()]
        rarely = "" if self.exits or self.result else " && t % 5 == 0"
        return f"if ({self._condition()}{rarely}) {self.rng.choice(ways)}"

    def _block(self, depth, exits=None, constants=(), rounds=1):
        outer = (self.places, self.structs, self.arrays, self.constants, self.exits, self.rounds)
        self.places, self.structs, self.arrays = [*self.places], [*self.structs], [*self.arrays]
        self.constants, self.rounds = [*self.constants, *constants * 2], self.rounds // rounds
        self.exits = self.exits if exits is None else exits
        lines = [self._statement(depth - 1) for _ in range(self.rng.randint(1, 3))]
        self.places, self.structs, self.arrays, self.constants, self.exits, self.rounds = outer
        return "\n".join(lines)

    def _if(self, depth):
        otherwise = f" else {{\n{self._block(depth)}\n}}" if self.rng.random() < 0.5 else ""
        return f"if ({self._condition()}) {{\n{self._block(depth)}\n}}{otherwise}"

    def _switch(self, depth):
        labels = self.rng.sample(["case 0:", "case 1: case -1:", "case Green:", "case 2:", "default:"], 3)
        exits = [*self.exits, "break;"]
        cases = (
            f"{label} {{\n{self._block(depth, exits)}\n}}{' break;' * (self.rng.random() < 0.6)}"
            for label in labels
        )
        return f"switch ({self._whole(1).text} % 6) {{\n" + "\n".join(cases) + "\n}"

    def _loop(self, depth):
        """The counters outlive the loop, and only its head changes them."""
        rng, i, j = self.rng, self._name(), self._name()
        type_, step = rng.choice([*WIDE, "int", "int", "short", "float"]), rng.choice([1, 1, 2, 5])
        rounds = rng.randint(1, max(self.rounds, 1))
        end = rng.choice([f"{rounds * step}", f"({rounds * step} + t % 3)", f"(t * 7 % {rounds} * {step})"])
        other = rng.choice([*WIDE, *SMALL[1:], "float"])
        follows = rng.choice(
            [f"{j}++", f"{j} += t", f"{j} -= 7", f"{j} = {j} + 3", f"{j} += {i} > 4", f"{j} /= 2"]
        )
        start, head, tail = rng.choice(
            [
                ("0", f"for (; {i} < {end}; {i} += {step}, {follows}) {{", "}"),
                ("t % 4", f"for (; {i} <= {end}; {i} = {i} + {step}) {{ {follows};", "}"),
                (end, f"for (; {i} >= {step}; {i} -= {step}) {{", f"{follows}; }}"),
                ("0", f"for (; {i} != {rounds} && {i} * {step} < {end}; ++{i}) {{", f"{follows}; }}"),
                ("0", f"while ({i} < {end}) {{ {i} += {step};", f"if (t & 1) {follows}; }}"),
                ("0", f"do {{ {follows};", f"}} while (({i} += {step}) < {end});"),
                ("0", f"do {{ {i} += {step};", f"{follows}; }} while ({end} > {i});"),
                (end, f"for (; {i} >= 1; {i} /= 2, {follows}) {{", "}"),
                ("0", f"for (;; {i}++) {{ if ({i} >= {rounds}) break;", f"{follows}; }}"),
                ("0", f"for (; {i} < {rounds} && {i} * {i} < {end}; {i}++, {follows}) {{", "}"),
                ("0", f"for (; {i} < {rounds} && {j} < 25; {i}++, {follows}) {{", "}"),
                ("0", f"for (; {i} < {rounds} && (int){i} % 16 != 11 + t; {i}++, {follows}) {{", "}"),
            ]
        )
        counters = (Term(i, type_), Term(j, other))
        body = self._block(depth if rounds < 10 else min(depth, 2), ["break;", "continue;"], counters, rounds)
        self.constants += counters
        notes = "" if self.result else " ".join(map(self._note, counters))
        return f"{type_} {i} = {start}; {other} {j} = t;\n{head}\n{body}\n{tail}\n{notes}"

    def _statement(self, depth):
        simple = [
            *[self._assign] * 4,
            *[self._note] * 2,
            self._declare,
            self._aggregate,
            self._alias,
            self._exit,
        ]
        if depth > 0 and self.rng.random() < 0.5:
            return self.rng.choice([self._if, self._if, self._switch, self._loop, self._loop])(depth)
        return self.rng.choice(simple)()
