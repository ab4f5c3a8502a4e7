"""Finds the roots that are still needed at each allocation and each call, where the run frees all other memory."""

from ..ir.nodes import Block, Cell, For, If, Label, Scope, Value, While, effects_of, operands

Live = dict[Value | Cell, None]


def _roots_in(value: Value) -> list[Value]:
    op = value.op
    if op in ("storage", "select"):
        return [root for arg in (value.args[:1] if op == "storage" else value.args[1:]) for root in _roots_in(arg)]
    is_root = op == "allocate" or (op == "answer" and value.detail[1]) or (op == "get" and value.detail.is_root)
    return [value] if is_root else []


def live_roots(body: Block) -> dict[Value, list[Value | Cell]]:
    """For each request, the values and cells that hold them."""
    found: dict[Value, list[Value | Cell]] = {}
    at_labels: dict[Label, Live] = {}

    def before_turn(loop: For | While, after: Live) -> Live:
        if isinstance(loop, While):
            return before(loop.head, after | before(loop.body, after))
        return before(loop.body, after)

    def before(block: Block, after: Live) -> Live:
        live = after.copy()
        for statement in reversed(block):
            if isinstance(statement, If):
                live = before(statement.then, live) | before(statement.otherwise, live)
            elif isinstance(statement, Scope):
                at_labels[statement.label] = live
                live = before(statement.body, live)
            elif not isinstance(statement, Value):
                live = live | before_turn(statement, live)
                if not effects_of(statement).ops.isdisjoint(("allocate", "call")):
                    before_turn(statement, live)
            else:
                live.pop(statement, None)
                op = statement.op
                if op in ("jump", "return"):
                    live = at_labels[statement.detail].copy() if op == "jump" else {}
                elif op in ("set", "declare"):
                    live.pop(statement.detail, None)
                elif op == "get" and statement.detail.is_root:
                    live[statement.detail] = None
                for operand in operands(statement):
                    live |= dict.fromkeys(_roots_in(operand))
                if op in ("allocate", "call"):
                    found[statement] = list(live)
        return live

    before(body, {})
    return found
