"""Tests that aggregates, windows, arrays and subqueries have the same results on both engines."""

import pytest
import sqlalchemy as sa

from ga4sdk.sql import aggregates, lists
from ga4sdk.sql.functions import coalesce
from ga4sdk.sql.relations import explode, first_of_each, select

AGGREGATE_CASES = {
    "sum_amounts is exact": (lambda columns: aggregates.sum_amounts(columns.amount), 0.7),
    "sum_amounts ignores out-of-range values": (lambda columns: aggregates.sum_amounts(columns.amount * 1e300), None),
    "sum_integers": (lambda columns: aggregates.sum_integers(columns.id), 15),
    "sum_integers overflow": (lambda columns: aggregates.sum_integers(columns.id * 0 + 2**62), None),
    "any_true": (lambda columns: aggregates.any_true(columns.shop == "b"), True),
    "any_true of NULLs": (lambda columns: aggregates.any_true(sa.cast(None, sa.Boolean)), False),
    "count_where": (lambda columns: aggregates.count_where(columns.shop == "a"), 3),
    "first ignores NULL values": (lambda columns: aggregates.first(columns.amount, [-columns.id]), 0.4),
    "first sorts NULL first": (lambda columns: aggregates.first(columns.id, [columns.shop, columns.id]), 4),
    "last": (lambda columns: aggregates.last(columns.amount, [columns.shop, columns.id]), 0.2),
    "distinct values": (lambda columns: lists.array_length(aggregates.distinct_values(columns.shop)), 2),
    "filtered count": (lambda columns: sa.func.count().filter(columns.shop == "a"), 3),
    "filtered sum": (lambda columns: sa.cast(sa.func.sum(columns.id).filter(columns.shop == "a"), sa.BigInteger), 8),
    "filtered distinct count": (lambda columns: sa.func.count(columns.shop.distinct()).filter(columns.id != 3), 1),
}
ARRAY_CASES = {
    "array_length": (lists.array_length, 5),
    "transform": (lambda ids: lists.transform(ids, lambda element: element * 2), [10, 8, 6, 4, 2]),
    "filter_elements": (lambda ids: lists.filter_elements(ids, lambda element: element % 2 == 1), [5, 3, 1]),
    "aggregate_elements": (lambda ids: lists.aggregate_elements(ids, "max", lambda element: -element), -1),
    "first match": (lambda ids: lists.find_element(ids, lambda element: element < 4, lambda element: element * 10), 30),
    "last match": (
        lambda ids: lists.find_element(ids, lambda element: element > 2, lambda element: element, last=True),
        3,
    ),
    "no match": (lambda ids: lists.find_element(ids, lambda element: element > 9, lambda element: element), None),
    "count_distinct": (lambda ids: lists.count_distinct(lists.transform(ids, lambda element: element % 2)), 2),
    "concat_elements": (
        lambda ids: lists.concat_elements(lists.transform(ids, lambda element: sa.cast(element, sa.String))),
        "54321",
    ),
    "concat_sorted_elements": (
        lambda ids: lists.concat_sorted_elements(lists.transform(ids, lambda element: sa.cast(element, sa.String))),
        "12345",
    ),
}


def select_descending_ids(orders):
    return select({"ids": aggregates.ordered_array_agg(orders.c.id, -orders.c.id)}).select_from(orders)


@pytest.mark.parametrize("case", AGGREGATE_CASES)
def test_aggregate_value(fetch_rows, orders, case):
    aggregate, expected = AGGREGATE_CASES[case]
    assert fetch_rows(select({"result": aggregate(orders.c)}).select_from(orders)) == [(expected,)]


@pytest.mark.parametrize("case", ARRAY_CASES)
def test_array_function_value(evaluate_expression, orders, case):
    function, expected = ARRAY_CASES[case]
    assert evaluate_expression(function(select_descending_ids(orders).subquery().c.ids)) == expected


def test_explode_position_is_zero_based(fetch_rows, orders):
    columns = explode(select_descending_ids(orders), "ids", "id").c
    assert fetch_rows(sa.select(columns.position, columns.id).order_by(columns.position).limit(2)) == [(0, 5), (1, 4)]


@pytest.mark.parametrize(
    ("key", "ids"),
    [
        (lambda shop: shop, [4, 1, 2, 5, 3]),
        (lambda shop: shop.desc(), [3, 1, 2, 5, 4]),
        (lambda shop: shop.asc().nulls_last(), [1, 2, 5, 3, 4]),
    ],
)
def test_null_sort_order_in_query_and_window(fetch_rows, orders, key, ids):
    order = key(orders.c.shop), orders.c.id
    query = sa.select(orders.c.id, sa.func.row_number().over(order_by=order).label("number")).order_by(*order)
    assert fetch_rows(query) == list(zip(ids, range(1, 6), strict=True))


def test_last_before_ignores_nulls_and_current_row(fetch_rows, orders):
    columns = orders.c
    query = (
        select({"previous": aggregates.last_before(columns.amount, [columns.shop], [columns.id])})
        .where(columns.shop == "a")
        .order_by(columns.id)
    )
    assert fetch_rows(query) == [(None,), (0.1,), (0.2,)]


def test_first_of_each_breaks_ties_by_other_columns(fetch_rows, orders):
    first_rows = first_of_each(orders, ["shop"]).subquery()
    assert fetch_rows(sa.select(first_rows.c.id).order_by(first_rows.c.id)) == [(1,), (3,), (4,)]


def test_cte_self_join(fetch_rows, orders):
    with_amount = sa.select(orders).where(orders.c.amount.is_not(None)).cte("with_amount")
    other = with_amount.alias()
    query = sa.select(with_amount.c.id, other.c.id.label("next")).join(other, other.c.id == with_amount.c.id + 1)
    assert fetch_rows(query) == [(1, 2)]


def test_correlated_subquery_inside_dialect_expression(fetch_rows, orders):
    other = orders.alias()
    previous = sa.select(sa.func.max(other.c.id)).where(other.c.shop == orders.c.shop, other.c.id < orders.c.id)
    query = select({"id": orders.c.id, "previous": coalesce(previous.scalar_subquery(), 0)}).order_by(orders.c.id)
    assert fetch_rows(query) == [(1, 0), (2, 1), (3, 0), (4, 0), (5, 2)]


def test_group_by_labeled_expression(fetch_rows, orders):
    shop = coalesce(orders.c.shop, "none").label("shop")
    query = sa.select(shop, sa.func.count().label("number")).group_by(shop).order_by(shop)
    assert fetch_rows(query) == [("a", 3), ("b", 1), ("none", 1)]


@pytest.mark.parametrize(
    ("set_operation", "expected_shops"), [(sa.union, ["a", "b"]), (sa.intersect, ["b"]), (sa.except_, ["a"])]
)
def test_set_operations_remove_duplicates(fetch_rows, orders, set_operation, expected_shops):
    shops_query = sa.select(orders.c.shop).where(orders.c.shop.is_not(None))
    query = set_operation(shops_query, shops_query.where(orders.c.id == 3))
    assert sorted(fetch_rows(query)) == [(shop,) for shop in expected_shops]
