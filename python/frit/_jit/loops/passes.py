"""The passes between the front end and a jitted function's main code, in their order."""

from ... import _frit
from ..front.context import Context
from ..ir.facts import no_facts
from ..ir.nodes import Block, For, Line, Value, walk
from ..ir.rewriter import Rewriter, without_dead_code
from .fusion import Fuser
from .gpu import GpuScheduler
from .host import HostScheduler
from .optimise import Optimiser
from .parallel import Piece


def pranges(body: Block) -> list[For]:
    return [each for each in walk(body) if isinstance(each, For) and each.kind == "prange"]


def _passed(rewriter: Rewriter, body: Block) -> Block:
    with rewriter.b.inside([], no_facts()) as block:
        rewriter.block(body)
    return without_dead_code(block)


def optimised(b: Context) -> Block:
    """The front end's code, in which each loop knows whether its turns are independent."""
    body = _passed(Rewriter(b), without_dead_code(b.block))
    if (fuser := Fuser(b, body)).groups:
        body = _passed(fuser, body)
    return _passed(Optimiser(b, b.is_on_gpu), body)


def scheduled(b: Context, body: Block, parameters: list[Value], notes: dict[Line, str]) -> Piece:
    """The main code, which launches the parallel loops. `notes` is told how each loop runs."""
    _, widths, in_register, group_size = _frit.Code.traits(b.device)
    if b.is_on_gpu:
        return Piece(_passed(GpuScheduler(b, notes, widths, group_size), body), parameters, 8, 8)
    scheduler = HostScheduler(b, notes, in_register, body)
    with b.inside([], no_facts()):
        scheduler.block(body)
        return scheduler.piece(parameters)
