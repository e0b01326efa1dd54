import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.graph.expressions import MISSING, holds, meets
from worker.graph.schema import Condition, Expression


def met(actual, operator, value=None, declared=None):
    return meets(Condition(variable="x", operator=operator, value=value), actual, declared)


@pytest.mark.parametrize(
    ("actual", "operator", "value", "expected"),
    [
        (None, "exists", None, True),
        ("", "not_exists", None, False),
        (MISSING, "not_exists", None, True),
        ("Gold", "eq", "gold", False),
        ("007", "eq", "7", False),
        ("007", "neq", "7", True),
        ("7", "eq", 7, True),
        ("7.0", "eq", 7, True),
        ("Yes", "eq", True, True),
        ("0", "eq", False, True),
        ("maybe", "eq", False, False),
        ("9", "gt", "10", False),
        ("10", "gte", 10, True),
        (-1, "lt", "0", True),
        (2.5, "lte", 2, False),
        ("2027-01-02", "lt", "2027-03-01", True),
        ("abc", "gt", 1, False),
        ("abc", "lte", 1, False),
        ("nan", "gt", 1, False),
        ("4111111111111111112", "gt", "4111111111111111111", True),
        ("a", "in", ["a"], True),
        ("1", "in", [1], False),
        ("a", "in", "a", False),
        ("a", "not_in", "a", True),
        ("a", "not_in", ["a"], False),
        ("overdue", "contains", "due", True),
        (["a"], "contains", "a", True),
        (12, "contains", 1, False),
    ],
)
def test_operators(actual, operator, value, expected):
    assert met(actual, operator, value) is expected


@pytest.mark.parametrize(
    "operator", ["eq", "neq", "gt", "gte", "lt", "lte", "in", "not_in", "contains", "exists"]
)
def test_a_missing_variable_fails_everything_else(operator):
    assert not met(MISSING, operator, [1])


@pytest.mark.parametrize(
    ("actual", "operator", "value", "declared", "expected"),
    [
        ("007", "eq", "7", "number", True),
        ("1", "in", [1, 2], "number", True),
        ("abc", "neq", 1, "number", False),
        ("9", "gt", "10", "string", True),
        (7, "in", ["7"], "string", True),
        ("yes", "eq", "true", "boolean", True),
    ],
)
def test_a_declared_type_converts_both_sides(actual, operator, value, declared, expected):
    assert met(actual, operator, value, declared) is expected


@pytest.mark.parametrize(
    ("logic", "values", "expected"), [("and", [1, 2], False), ("or", [1, 2], True), ("and", [], False)]
)
def test_logic(logic, values, expected):
    conditions = [Condition(variable="x", operator="eq", value=value) for value in values]
    assert (
        holds(Expression(logic=logic, conditions=conditions), [meets(c, 1) for c in conditions]) is expected
    )


@given(st.integers(), st.integers(), st.sampled_from([str, int]), st.sampled_from([str, int]))
def test_numbers_order_alike_as_text(a, b, left, right):
    results = [met(left(a), operator, right(b)) for operator in ("lt", "eq", "gt")]
    assert results == [a < b, a == b, a > b]
