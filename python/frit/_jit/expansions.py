"""The pure values of the loop form that frit's operations lack, in terms of those."""

from .ir.arithmetic import Arithmetic
from .ir.facts import Form, form_of, plus
from .ir.nodes import Value
from .ir.types import BOOL, I64, U64


class Expansions:
    """Its values are written as they are, so that nothing folds them back."""

    def __init__(self, b: Arithmetic) -> None:
        self.b = b

    def op(self, op: str, x: Value, y: Value) -> Value:
        return self.b.pure(op, BOOL if op in ("lt", "eq") else x.type, (x, y))

    def primitive(self, name: str, x: Value, y: Value | int) -> Value:
        return self.b.pure("primitive", x.type, (x, y if isinstance(y, Value) else self.b.constant(x.type, y)), name)

    def unsigned(self, x: Value) -> Value:
        return self.b.pure("cast", U64, (x,))

    def sum(self, form: Form, serial: int) -> Value:
        """A sum in which what is older than a loop comes first, so that it can leave that loop and join an address."""
        b = self.b
        total = None
        terms = sorted((term for term in form if term is not None), key=lambda term: (term.newest, term.serial))
        fixed = [term for term in terms if term.newest < serial and term.op != "lane"]
        moving = [term for term in terms if term.newest >= serial and term.op != "lane"]
        for part in (fixed, moving, [term for term in terms if term.op == "lane"]):
            own = None
            for term in part:
                factor = form[term]
                if own is not None and factor == -1:
                    own = self.op("sub", own, term)
                else:
                    scaled = term if factor == 1 else self.op("mul", term, b.number(I64, factor))
                    own = scaled if own is None else self.op("add", own, scaled)
            total = own if total is None else total if own is None else self.op("add", total, own)
        constant = b.number(I64, form[None])
        return constant if total is None else self.op("add", total, constant) if form[None] else total

    def index(self, place: tuple[Value, ...], has_root: bool, serial: int) -> Value:
        """An element's index in its buffer, which on the host is all of memory."""
        b, (storage, *subscripts) = self.b, place
        root, offset, *strides = storage.args
        form = form_of(offset)
        if has_root:
            shift = storage.type.real.size.bit_length() - 1
            form = plus(form, {self.primitive("shift_right", root, shift) if shift else root: 1})
        for subscript, stride in zip(subscripts, strides, strict=True):
            for term, factor in form_of(subscript).items():
                form = plus(form, form_of(stride if term is None else b.mul(term, stride)), factor)
        return self.sum(form, serial)

    def quotient(self, x: Value, divisor: Value) -> Value:
        """Rounded down, by a positive divisor."""
        if divisor.op == "constant" and divisor.detail.bit_count() == 1:
            return self.primitive("shift_right", x, divisor.detail.bit_length() - 1)
        if x.low < 0:
            # The complement of a negative number isn't negative, and its quotient is the complement of ours.
            sign = self.primitive("shift_right", x, 63)
            return self.op("bitxor", self._quotient(self.op("bitxor", x, sign), divisor, I64.high), sign)
        return self._quotient(x, divisor, x.high)

    def _quotient(self, x: Value, divisor: Value, most: int) -> Value:
        b = self.b
        if divisor.op != "constant":
            return b.pure("cast", I64, (self.primitive("quotient", self.unsigned(x), self.unsigned(divisor)),))
        # A product by the reciprocal, rounded up, with as many more bits as the divisor has.
        bits = 31 if most < 1 << 31 and divisor.detail < 1 << 31 else 63
        shift = bits + (divisor.detail - 1).bit_length()
        factor = -(-(1 << shift) // divisor.detail)
        if bits == 31:
            return self.primitive("shift_right", self.op("mul", x, b.integer(factor)), shift)
        high = self.primitive("product_high", self.unsigned(x), factor)
        return b.pure("cast", I64, (self.primitive("shift_right", high, shift - 64),))

    def _fits(self, op: str, x: Value, y: Value) -> Value:
        b, result = self.b, self.op(op, x, y)

        def is_negative(value: Value) -> Value:
            return self.op("lt", value, b.zero)

        if op != "sub" and (x.op == "constant" or (op == "add" and y.low < 0 < y.high)):
            x, y = y, x
        if op != "mul" and (y.low >= 0 or y.high <= 0):
            rises = (y.low >= 0) == (op == "add")
            return b.not_(self.op("lt", result, x) if rises else self.op("lt", x, result))
        if op != "mul":
            second = self.op("bitxor", y, result) if op == "add" else self.op("bitxor", x, y)
            return b.not_(is_negative(self.op("bitand", self.op("bitxor", x, result), second)))
        if y.op == "constant":
            ends = [I64.low, I64.high] if y.detail > 0 else [I64.high, I64.low]
            low, high = max(-(-ends[0] // y.detail), I64.low), min(ends[1] // y.detail, I64.high)
            return b.all(b.not_(b.less(x, b.integer(low))), b.not_(b.less(b.integer(high), x)))
        high_half = b.pure("cast", I64, (self.primitive("product_high", self.unsigned(x), self.unsigned(y)),))
        for one, other in ((x, y), (y, x)):
            if one.low < 0:
                high_half = self.op("sub", high_half, self.op("bitand", self.primitive("shift_right", one, 63), other))
        return self.op("eq", high_half, self.primitive("shift_right", result, 63))

    def expanded(self, value: Value, serial: int) -> Value | None:
        """A value in simpler terms, if it needs them. `serial` is that of the innermost loop."""
        b, op, args = self.b, value.op, value.args
        if op == "sum":
            return self.sum(form_of(value), serial)
        if op == "product":
            return self.op("mul", *args)
        if op == "quotient":
            return self.quotient(*args)
        if op == "modulo":
            x, divisor = args
            if divisor.op == "constant" and divisor.detail.bit_count() == 1:
                return self.op("bitand", x, b.integer(divisor.detail - 1))
            return self.op("sub", x, self.op("mul", self.quotient(x, divisor), divisor))
        if op in ("larger", "smaller"):
            first, second = args
            is_beyond = self.op("lt", first, second) if op == "larger" else self.op("lt", second, first)
            return b.pure("select", value.type, (is_beyond, second, first))
        if op in ("shl", "shr") and value.type.size >= 4 and args[1].low >= 0 and args[1].high < 8 * value.type.size:
            return self.primitive("shift_left" if op == "shl" else "shift_right", *args)
        return self._fits(op[:3], *args) if op.endswith("_fits") else None
