"""What the way in which a float was computed says about its sign."""

from .nodes import Value

# Sums of squares are seldom deeper.
_MOST_DEPTH = 8


def is_unsigned(x: Value, depth: int = _MOST_DEPTH) -> bool:
    """Whether a real float is sure to be a NaN, or else to have no minus sign, even on a zero."""
    op, args = x.op, x.args
    if op == "constant":
        return x.type.kind == "f" and x.detail > 0
    if x.type.kind != "f" or x.is_pinned or depth == 0:
        return False
    if op in ("abs", "exp") or (op == "mul" and args[0] is args[1]):
        return True
    if op == "cast" and args[0].type.kind in "biu":
        return args[0].low >= 0
    return op in ("add", "mul", "div", "sqrt", "cast") and all(is_unsigned(arg, depth - 1) for arg in args)
