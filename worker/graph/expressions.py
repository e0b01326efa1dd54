"""Evaluates expression edges."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from worker.graph.schema import Condition, Expression, VariableType

MISSING: Any = object()
Lookup = Callable[[str], Any]

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)\s*", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def holds(expression: Expression, met: list[bool]) -> bool:
    """`met` has the outcome of each condition."""
    return bool(met) and (any if expression.logic == "or" else all)(met)


def meets(condition: Condition, actual: Any, declared: VariableType | None = None) -> bool:
    test, wanted = condition.operator, condition.value
    if test in ("exists", "not_exists"):
        return (actual is MISSING) == (test == "not_exists")
    if actual is MISSING:
        return False
    if declared:
        actual, wanted = _convert(actual, declared), _convert(wanted, declared)
        if actual is None or wanted is None:
            return False
    if test in ("in", "not_in"):
        return (isinstance(wanted, list) and actual in wanted) == (test == "in")
    if test == "contains":
        if isinstance(actual, str):
            return str(wanted) in actual
        return isinstance(actual, list) and wanted in actual
    if test in ("eq", "neq"):
        return _equal(actual, wanted) == (test == "eq")
    left, right = as_number(actual), as_number(wanted)
    if left is not None and right is not None and declared != "string":
        return bool(_ORDERS[test](left, right))
    return isinstance(actual, str) and isinstance(wanted, str) and _ORDERS[test](actual, wanted)


def as_number(value: Any) -> Decimal | None:
    """Decimal, because a float cannot tell two 19-digit card numbers apart."""
    if isinstance(value, int | Decimal):
        return Decimal(value)
    if isinstance(value, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        number = Decimal(str(value))
        return number if number.is_finite() else None
    return None


def as_boolean(value: Any) -> bool | None:
    return _BOOLEANS.get(str(value).strip().lower())


def _convert(value: Any, declared: VariableType) -> Any:
    if isinstance(value, list):
        return [_convert(item, declared) for item in value]
    if declared == "string":
        return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return as_number(value) if declared == "number" else as_boolean(value)


def _equal(actual: Any, wanted: Any) -> bool:
    if type(actual) is type(wanted):
        return bool(actual == wanted)
    convert = as_boolean if isinstance(actual, bool) or isinstance(wanted, bool) else as_number
    return convert(actual) is not None and convert(actual) == convert(wanted)


def describe(expression: Expression, is_secret: Callable[[str], bool]) -> str:
    """The rule as the graph states it. The value that a secret matched would give the secret away."""

    def words(condition: Condition) -> str:
        value = "[secret]" if is_secret(condition.variable) else repr(condition.value)
        return f"{condition.variable} {condition.operator}" + ("" if condition.value is None else f" {value}")

    return f" {expression.logic} ".join(map(words, expression.conditions))
