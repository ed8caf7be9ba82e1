"""Whether a formula holds on a timeline of clips, in time linear in their number.

A search returns a few scattered clips, and VETL writes the order of events as a chain of UNTILs.
So `a UNTIL b` is "a in this clip and b in a later one", and asks nothing of the clips between.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from reelseek.components.rewards.specs.formula import Atom, Formula, Operation

Truths = NDArray[np.bool_]
"""One for each clip, in time order."""


def satisfies(formula: Formula, found: Mapping[Atom, Truths]) -> bool:
    """True if it holds at some clip, of which there must be one at least.

    Claims about time are each judged on the whole timeline. Otherwise the last clip alone would
    satisfy `ALWAYS a` and `NOT (a UNTIL b)`, and two chains would have to start together.
    """
    match formula:
        case Operation("OR", parts):
            return any(satisfies(part, found) for part in parts)
        case Operation("AND", parts) if _about_time(formula):
            return all(satisfies(part, found) for part in parts)
        case Operation("NOT", (part,)) if _about_time(formula):
            return not satisfies(part, found)
        case Operation("ALWAYS"):
            return bool(holds(formula, found)[0])
    return bool(holds(formula, found).any())


def holds(formula: Formula, found: Mapping[Atom, Truths]) -> Truths:
    if isinstance(formula, Atom):
        return found[formula]
    operands = _chain(formula) if formula.operator == "UNTIL" else formula.operands
    *earlier, truths = (holds(operand, found) for operand in operands)
    match formula.operator:
        case "NOT":
            return ~truths
        case "EVENTUALLY":
            return _from_now(truths)
        case "ALWAYS":
            return ~_from_now(~truths)
        case "AND":
            return np.asarray(np.all([*earlier, truths], axis=0))
        case "OR":
            return np.asarray(np.any([*earlier, truths], axis=0))
    for event in reversed(earlier):
        truths = event & np.append(_from_now(truths)[1:], False)
    return truths


def _from_now(truths: Truths) -> Truths:
    return np.logical_or.accumulate(truths[::-1])[::-1]


def _chain(formula: Formula) -> tuple[Formula, ...]:
    """The events in order, however the chain is bracketed."""
    if isinstance(formula, Operation) and formula.operator == "UNTIL":
        return tuple(event for operand in formula.operands for event in _chain(operand))
    return (formula,)


def _about_time(formula: Formula) -> bool:
    """Whether every proposition lies under UNTIL, ALWAYS or EVENTUALLY."""
    return isinstance(formula, Operation) and (
        formula.operator not in ("NOT", "AND", "OR") or all(map(_about_time, formula.operands))
    )
