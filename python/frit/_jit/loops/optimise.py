"""The pass that every device shares: it moves checks before their loops, keeps elements in registers, and finds the
loops whose turns are independent.

A loop whose checks have moved gets a second copy with all of them, which runs if the test fails."""

from ..ir.builder import Builder
from ..ir.nodes import For, Value, While, effects_of
from ..ir.rewriter import Rewriter
from . import dependence, registers
from .guards import Guard


class Optimiser(Rewriter):
    def __init__(self, b: Builder, is_for_gpu: bool) -> None:
        super().__init__(b)
        self.is_for_gpu = is_for_gpu
        self.needless: set[Value] = set()
        self.positive: set[Value] = set()
        # Whether this is a copy that runs only if a test has failed.
        self.is_spare = False

    def statement(self, old: Value) -> None:
        b = self.b
        if old.op == "index" and old in self.positive:
            position, extent = map(self.value, old.args)
            self.values[old] = position
            b.line = old.line or b.line
            if old not in self.needless and old.detail:
                b.check(b.less(position, extent), old.detail, (position, extent))
            elif old not in self.needless:
                super().statement(old)
        elif old not in self.needless:
            super().statement(old)

    def loop(self, old: For) -> None:
        b = self.b
        is_guarded = not self.is_spare or old.kind != ""
        guard = (
            Guard(b, old, self.value, self.needless)
            if is_guarded and not effects_of(old).ops.isdisjoint(("check", "index", "store"))
            else None
        )
        if guard is None or not (guard.is_worthwhile or not guard.conditions):
            self._finish(old)
            return
        fast = self.fork() if guard.conditions else self
        fast.needless, fast.positive = self.needless | guard.needless, self.positive | guard.positive

        def spare() -> None:
            slow = self.fork()
            slow.is_spare = True
            slow._finish(old)

        b.branch(b.all(*guard.conditions), lambda: fast._finish(old), spare)

    def _finish(self, old: For) -> None:
        b = self.b
        if b.less(self.value(old.start), self.value(old.stop)) is b.false:
            return
        new = self.copied(old)
        is_plain = self.is_spare and old.kind == ""
        places = {} if is_plain or (self.is_for_gpu and old.kind == "array") else registers.fixed_places(b, new)
        if self.is_for_gpu and old.kind == "prange":
            places = {}
        if places:
            registers.with_fixed_places(b, new, places, self._add)
        elif is_plain:
            new.reason = "a check may fail"
            b.add_structure(new)
        else:
            self._add(new)

    def _add(self, loop: For | While) -> None:
        if isinstance(loop, For):
            dependence.analyse(loop, self.b.facts)
        self.b.add_structure(loop)

    def while_loop(self, old: While) -> None:
        new = self.copied_while(old)
        if places := {} if self.is_spare else registers.fixed_places(self.b, new):
            registers.with_fixed_places(self.b, new, places, self._add)
        else:
            self._add(new)
