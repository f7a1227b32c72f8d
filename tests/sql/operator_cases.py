"""Expressions that a hook can build, each with the value that BigQuery's documentation defines."""

import datetime as dt
from decimal import Decimal

import attrs
import sqlalchemy as sa
from sqlalchemy import func, literal

from ga4sdk.sql.relations import select
from ga4sdk.sql.types import BOOLEAN, DATE, DATETIME, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMP


@attrs.frozen
class Rejected:
    """Compiling raises DefinitionError matching `advice` on BigQuery, and on DuckDB if `duckdb_value` is None."""

    advice: str
    duckdb_value: object = None


INPUTS = {
    "seven": (7, INTEGER),
    "negative": (-7, INTEGER),
    "zero": (0, INTEGER),
    "null_integer": (None, INTEGER),
    "half": (2.5, FLOAT),
    "price": (27.5, FLOAT),
    "amount": ("27.50", DECIMAL),
    "path": ("/Admin/users", TEXT),
    "code": ("a_1%", TEXT),
    "null_text": (None, TEXT),
    "true_value": (True, BOOLEAN),
    "false_value": (False, BOOLEAN),
    "null_boolean": (None, BOOLEAN),
    "sunday": (dt.date(2026, 3, 29), DATE),
    "new_year": (dt.date(2027, 1, 1), DATE),
    "timestamp": (dt.datetime(2026, 3, 29, 23, 4, 5, 678000, tzinfo=dt.UTC), TIMESTAMP),
    "local_time": ("2026-03-29 23:04:05", DATETIME),
}
INPUT_ROW = select({name: sa.cast(value, type_) for name, (value, type_) in INPUTS.items()}).subquery()
inputs = INPUT_ROW.c

ORDER_VALUES = [(1, "a", 10), (2, "b", None), (3, None, 30), (4, "a", 20)]
ORDERS = sa.union_all(
    *(
        select({"id": sa.cast(id_, INTEGER), "shop": sa.cast(shop, TEXT), "total": sa.cast(total, INTEGER)})
        for id_, shop, total in ORDER_VALUES
    )
).subquery()
orders = ORDERS.c
ORDER_IDS = sa.select(orders.id).scalar_subquery()

# The keys are the methods of ColumnOperators.
OPERATOR_CASES = {
    "__add__": [
        (inputs.seven + inputs.half, 9.5),
        (inputs.seven + inputs.null_integer, None),
        (inputs.path + "/" + inputs.code, "/Admin/users/a_1%"),
        (func.lower(inputs.code) + func.upper(inputs.code), "a_1%A_1%"),
        (inputs.sunday + inputs.seven, dt.date(2026, 4, 5)),
        (inputs.sunday + inputs.seven + 1, dt.date(2026, 4, 6)),
        (inputs.sunday + dt.timedelta(days=1), Rejected("cannot be rendered as a SQL literal")),
    ],
    "__radd__": [(1 + inputs.seven, 8), ("x" + inputs.code, "xa_1%")],
    "__sub__": [
        (inputs.seven - inputs.negative, 14),
        (inputs.new_year - inputs.sunday, 278),
        (inputs.sunday - inputs.seven, dt.date(2026, 3, 22)),
    ],
    "__rsub__": [(1 - (inputs.seven - 2), -4)],
    "__mul__": [(inputs.seven * inputs.half, 17.5), (inputs.amount * 2, Decimal(55))],
    "__rmul__": [(2 * (inputs.seven + 1), 16)],
    "__truediv__": [(inputs.seven / 2, 3.5), (inputs.seven / inputs.zero, None), (inputs.amount / 2, 13.75)],
    "__rtruediv__": [(5 / inputs.half, 2.0)],
    "__floordiv__": [
        (inputs.seven // 2, 3),
        (inputs.negative // 2, -3),
        (inputs.seven // inputs.zero, None),
        (inputs.price // 10, 2.0),
        (-inputs.price // 10, -2.0),
        (inputs.seven // 2.5, 2.0),
        (inputs.price // inputs.zero, None),
        (inputs.amount // 10, Decimal(2)),
        (inputs.amount // Decimal("0.1"), Decimal(275)),
        ((inputs.seven**2 - 1) // 10, 4.0),
    ],
    "__rfloordiv__": [(15 // inputs.seven, 2), (6 // inputs.half, 2.0)],
    "__mod__": [
        (inputs.negative % 2, -1),
        (inputs.seven % inputs.zero, None),
        (inputs.price % 10, 7.5),
        (inputs.negative % 2.5, -2.0),
        (inputs.price % inputs.zero, None),
        (inputs.amount % 10, Decimal("7.5")),
    ],
    "__rmod__": [(15 % inputs.seven, 1)],
    "__pow__": [(inputs.half**2, 6.25), ((inputs.seven + 2) ** 0.5, 3.0)],
    "__rpow__": [(2**inputs.seven, 128.0)],
    "__neg__": [(-inputs.negative, 7), (-literal(-1), 1)],
    "__eq__": [(inputs.path == "/admin/users", False), (inputs.null_text == "a", None), (inputs.seven == 7.0, True)],
    "__ne__": [(inputs.seven != inputs.zero, True), (inputs.null_integer != 1, None)],
    "__lt__": [(inputs.path < "/a", True), (inputs.local_time < dt.datetime(2026, 3, 30), True)],
    "__le__": [(inputs.half <= 2.5, True), (inputs.sunday <= dt.date(2026, 3, 28), False)],
    "__gt__": [(inputs.timestamp > dt.datetime(2026, 3, 29, 23), True), (inputs.sunday > "2026-03-28", True)],
    "__ge__": [(inputs.amount >= inputs.price, True)],
    "__and__": [(inputs.true_value & inputs.null_boolean, None), (inputs.false_value & inputs.null_boolean, False)],
    "__or__": [
        (inputs.true_value | inputs.null_boolean, True),
        ((inputs.true_value | inputs.false_value) & inputs.false_value, False),
    ],
    "__invert__": [
        (~inputs.null_boolean, None),
        (~inputs.true_value == inputs.false_value, True),
        (~inputs.code.contains("z"), True),
    ],
    "between": [
        (inputs.seven.between(1, 7), True),
        (~inputs.seven.between(8, inputs.null_integer), True),
        (inputs.seven.between(9, 1, symmetric=True), Rejected("func.least")),
    ],
    "bitwise_and": [(inputs.negative.bitwise_and(15), 9), (inputs.seven.bitwise_and(2) + 1, 3)],
    "bitwise_or": [(inputs.seven.bitwise_or(8), 15), (inputs.seven.bitwise_or(8).bitwise_and(3), 3)],
    "bitwise_xor": [(inputs.seven.bitwise_xor(2), 5)],
    "bitwise_not": [(inputs.seven.bitwise_not(), -8)],
    "bitwise_lshift": [
        (literal(1).bitwise_lshift(40), 2**40),
        (inputs.negative.bitwise_lshift(1), -14),
        (inputs.seven.bitwise_lshift(63), -(2**63)),
        (inputs.seven.bitwise_lshift(200), 0),
    ],
    "bitwise_rshift": [
        (inputs.seven.bitwise_rshift(1), 3),
        (inputs.negative.bitwise_rshift(60), 15),
        (inputs.negative.bitwise_rshift(0), -7),
        (inputs.seven.bitwise_rshift(inputs.null_integer), None),
    ],
    "concat": [
        (inputs.code.concat(inputs.null_text), None),
        (inputs.code.concat(inputs.seven).concat(inputs.half * 2), "a_1%75"),
    ],
    "contains": [
        (inputs.path.contains("n_u"), False),
        (inputs.code.contains("_1%", autoescape=True), True),
        (inputs.path.contains("n/u", autoescape=True), True),
        (inputs.path.contains("n_u", autoescape=True), False),
        (inputs.code.contains("^__^%", escape="^"), True),
    ],
    "startswith": [(inputs.path.startswith("/_"), False), (inputs.code.startswith("a_", autoescape=True), True)],
    "endswith": [(inputs.path.endswith("%"), False), (inputs.code.endswith("1%", autoescape=True), True)],
    "icontains": [
        (literal("ex1").icontains("E_1"), False),
        (inputs.code.icontains("A_1"), True),
        (~inputs.path.icontains("ADMIN"), False),
        (inputs.code.icontains("A_", autoescape=True), True),
    ],
    "istartswith": [(inputs.path.istartswith("/ADMIN"), True), (~inputs.path.istartswith("_"), True)],
    "iendswith": [(inputs.path.iendswith("USERS"), True), (~inputs.path.iendswith("%"), True)],
    "like": [
        (inputs.path.like("/A_min%"), True),
        (inputs.code.like(r"a\_1\%"), True),
        (inputs.code.like("a!_1!%", escape="!"), True),
        (literal("ab1").like("a!_1", escape="!"), False),
        (literal("a\\!").like("a\\!!", escape="!"), True),
        (inputs.code.like("a!", escape="!"), Rejected("ends with its escape character")),
        (inputs.code.like(inputs.code, escape="!"), Rejected("backslash", duckdb_value=True)),
    ],
    "ilike": [
        (inputs.path.ilike("/ADMIN%"), True),
        (inputs.code.ilike(r"A\_%"), True),
        (inputs.code.ilike("AX_%", escape="X"), True),
    ],
    "not_like": [(inputs.path.not_like("/admin%"), True), (inputs.code.not_like("a!_%", escape="!"), False)],
    "not_ilike": [(inputs.path.not_ilike("/admin%"), False), (inputs.null_text.not_ilike("a"), None)],
    "regexp_match": [
        (inputs.path.regexp_match("^/admin"), False),
        (inputs.path.regexp_match("^/admin", flags="i"), True),
        (~inputs.path.regexp_match("x|^/admin", flags="i"), False),
        (inputs.path.regexp_match(func.upper(inputs.path), flags="i"), True),
        (literal("a\nb").regexp_match("^b", flags="m"), True),
        (literal("a\nb").regexp_match("A.B", flags="si"), True),
        (inputs.path.regexp_match("a", flags="x"), Rejected("i, m, s")),
    ],
    "regexp_replace": [
        (inputs.path.regexp_replace("(s)", r"<\1>"), "/Admin/u<s>er<s>"),
        (inputs.path.regexp_replace("a|S", "-", flags="gi"), "/-dmin/u-er-"),
    ],
    "in_": [
        (inputs.seven.in_([1, 7]), True),
        (inputs.seven.in_([1, None]), None),
        (inputs.null_integer.in_([]), False),
        (inputs.code.in_(["a_1%", "it's"]), True),
        (inputs.seven.in_(ORDER_IDS), False),
        (sa.tuple_(inputs.seven, inputs.code).in_([(7, "a_1%"), (1, "b")]), True),
    ],
    "not_in": [(inputs.seven.not_in([1, None]), None), (inputs.null_integer.not_in([]), True)],
    "is_": [
        (inputs.null_text.is_(None), True),
        (inputs.null_boolean.is_(False), False),
        (inputs.null_text.is_("a"), False),
    ],
    "is_not": [
        (inputs.null_text.is_not(None), False),
        (inputs.null_boolean.is_not(True), True),
        (inputs.null_text.is_not("a"), True),
    ],
    "is_distinct_from": [(inputs.null_integer.is_distinct_from(1), True)],
    "is_not_distinct_from": [(inputs.null_integer.is_not_distinct_from(None), True)],
    "op": [
        (inputs.seven.op("&")(2), 2),
        (inputs.seven.op("^")(2), Rejected("bitwise_xor")),
        (inputs.seven.op("%")(2), Rejected("Python's %", duckdb_value=1)),
    ],
    "bool_op": [
        (inputs.seven.bool_op("<>")(2), True),
        (inputs.path.bool_op("ilike")("/a%"), Rejected("ilike", duckdb_value=True)),
    ],
    "match": [
        (inputs.path.match("users"), Rejected("regexp_match")),
        (~inputs.path.match("users"), Rejected("regexp_match")),
    ],
    "collate": [(inputs.code.collate("nocase") == "A_1%", Rejected("func.lower", duckdb_value=True))],
    "any_": [(inputs.seven > ORDER_IDS.any_(), Rejected("in_", duckdb_value=True))],
    "all_": [(inputs.zero > ORDER_IDS.all_(), Rejected("in_", duckdb_value=False))],
}

CAST_CASES = [
    (sa.cast(2.5, sa.Integer), 3),
    (sa.cast(-inputs.half, sa.Integer), -3),
    (sa.cast(inputs.seven / 14, sa.Integer), 1),
    (sa.cast(inputs.amount - 1, sa.Integer), 27),
    (sa.cast(func.log10(100.0) + inputs.half, sa.Integer), 5),
    (sa.cast(func.trunc(inputs.half), sa.Integer), 2),
    (sa.cast(func.repeat("1", 18), sa.Integer), 111_111_111_111_111_111),
    (sa.cast(inputs.true_value, sa.Integer), 1),
    (sa.cast(inputs.seven, sa.Boolean), True),
    (sa.cast("1e3", sa.Float), 1000.0),
    (sa.cast(1.234, sa.Numeric(10, 2)), Decimal("1.23")),
    (sa.cast(literal("-1.235"), sa.Numeric(10, 2)), Decimal("-1.24")),
    (sa.cast(inputs.half, sa.Numeric(10)), Decimal(3)),
    (sa.cast(1.234, sa.Numeric), Decimal("1.234")),
    (sa.cast(inputs.half * 4, sa.String), "10"),
    (sa.cast(inputs.half / 25, sa.String), "0.1"),
    (sa.cast(literal(0.1) + 0.2, sa.String), "0.30000000000000004"),
    (sa.cast(inputs.half * 4e19, sa.String), "1e+20"),
    (sa.cast(inputs.half * inputs.null_integer, sa.String), None),
    (sa.cast(inputs.amount, sa.String), "27.5"),
    (sa.cast(inputs.amount * 4, sa.String), "110"),
    (sa.cast(inputs.true_value, sa.String), "true"),
    (sa.cast(inputs.sunday, sa.String), "2026-03-29"),
    (sa.cast(inputs.timestamp, sa.String), "2026-03-29 23:04:05.678+00"),
    (sa.cast(inputs.local_time, sa.String), "2026-03-29 23:04:05"),
    (sa.cast(inputs.timestamp, sa.Date), dt.date(2026, 3, 29)),
    (sa.cast(inputs.path, sa.JSON), Rejected("not supported on both engines")),
]

DATE_CASES = [
    *[
        (sa.extract(part, inputs.timestamp), expected)
        for part, expected in {
            **{"year": 2026, "quarter": 1, "month": 3, "day": 29, "hour": 23, "minute": 4, "second": 5},
            **{"millisecond": 678, "microsecond": 678_000, "dayofyear": 88, "doy": 88},
            **{"dayofweek": 1, "DAYOFWEEK": 1, "dow": 0, "isodow": 7, "date": dt.date(2026, 3, 29)},
        }.items()
    ],
    (func.extract("dayofweek", inputs.new_year), 6),
    (sa.extract("week", inputs.new_year), 0),
    (sa.extract("isoweek", inputs.new_year), 53),
    (sa.extract("isoyear", inputs.new_year), 2026),
    (sa.extract("century", inputs.new_year), Rejected("dayofweek", duckdb_value=21)),
    (func.date(inputs.timestamp), dt.date(2026, 3, 29)),
    (func.last_day(inputs.sunday), dt.date(2026, 3, 31)),
    (func.date_trunc("month", inputs.sunday), dt.date(2026, 3, 1)),
    (func.date_trunc("week", inputs.sunday), dt.date(2026, 3, 23)),
    (func.date_trunc("hour", inputs.timestamp), dt.datetime(2026, 3, 29, 23, tzinfo=dt.UTC)),
    (func.strftime(inputs.sunday, "%Y"), Rejected("sa.extract", duckdb_value="2026")),
    (func.now() > inputs.timestamp, True),
    (func.current_date() > inputs.sunday, True),
]

FUNCTION_CASES = [
    (func.greatest(inputs.seven, inputs.half), 7.0),
    (func.greatest(inputs.seven, inputs.null_integer), None),
    (func.least(inputs.seven, None), None),
    (func.least(func.coalesce(inputs.null_integer, 9), 8), 8),
    (func.coalesce(inputs.null_text, inputs.code), "a_1%"),
    (func.ifnull(inputs.null_integer, 1), 1),
    (func.nullif(inputs.seven, 7), None),
    (sa.case((inputs.null_boolean, 1), else_=2), 2),
    (sa.case({7: "x"}, value=inputs.seven), "x"),
    (func.abs(inputs.negative), 7),
    (func.sign(inputs.negative), -1),
    (func.round(inputs.half), 3.0),
    (func.round(-inputs.half / 20, 2), -0.13),
    (func.floor(-inputs.half), -3.0),
    (func.ceil(inputs.half), 3.0),
    (func.trunc(-inputs.half), -2.0),
    (func.sqrt(inputs.seven + 2), 3.0),
    (func.power(inputs.half, 2), 6.25),
    (func.exp(inputs.zero), 1.0),
    (func.ln(inputs.zero + 1), 0.0),
    (func.round(func.log(100), 3), 4.605),
    (func.round(func.log(8, 2), 3), 3.0),
    (func.log10(100), 2.0),
    (func.mod(inputs.negative, 2), -1),
    (func.div(inputs.negative, 2), -3),
    (func.safe_divide(inputs.seven, inputs.zero), None),
    (func.random() < 1, True),
    (func.rand() < 1, True),
    (func.lower("ÄB"), "äb"),
    (func.upper("äb"), "ÄB"),
    (func.length("größe🙂"), 6),
    (func.char_length(inputs.code), 4),
    (func.concat(inputs.code, inputs.null_text), None),
    (func.concat("x", inputs.half * 2, inputs.true_value), "x5true"),
    (func.trim("\t a\u00a0\n"), "a"),
    (func.ltrim("\n a "), "a "),
    (func.rtrim(" a\r\n"), " a"),
    (func.trim(inputs.path, "/s"), "Admin/user"),
    (func.substr(inputs.path, 2, 5), "Admin"),
    (func.substr(inputs.path, 0, 2), "/A"),
    (func.substr(inputs.path, 0), "/Admin/users"),
    (func.substr(inputs.path, -5, 4), "user"),
    (func.substring(inputs.code, inputs.negative, 2), "a_"),
    (func.substr(inputs.code, inputs.negative), "a_1%"),
    (func.left(inputs.path, 2), "/A"),
    (func.right(inputs.path, 2), "rs"),
    (func.lpad(inputs.code, 6, "0"), "00a_1%"),
    (func.lpad(inputs.code, 5), " a_1%"),
    (func.rpad(inputs.code, 2), "a_"),
    (func.replace(inputs.path, "/", ""), "Adminusers"),
    (func.reverse(inputs.code), "%1_a"),
    (func.strpos(inputs.path, "users"), 8),
    (func.instr(inputs.path, "x"), 0),
    (func.starts_with(inputs.path, "/A"), True),
    (func.ends_with(inputs.path, "/A"), False),
    (func.contains(inputs.path, "min"), True),
    (func.split(inputs.path, "/"), ["", "Admin", "users"]),
    (func.array_length(func.split(inputs.path, "/")), 3),
    (func.split_part(inputs.path, "/", 2), Rejected("functions.extract", duckdb_value="Admin")),
    (func.regexp_contains(inputs.path, "min"), True),
    (func.regexp_matches(inputs.path, "^min"), False),
    (func.regexp_extract(inputs.path, r"^/(\w+)"), "Admin"),
    (func.regexp_extract(inputs.path, r"(?:u)[(s]\(?"), "us"),
    (func.regexp_extract(inputs.path, r"/(\w+)", 2), "users"),
    (func.regexp_extract(inputs.path, r"(\d+)"), None),
    (func.regexp_replace(inputs.path, "s", ""), "/Admin/uer"),
    (func.regexp_replace(inputs.path, "S", "", "i"), Rejected("flags=", duckdb_value="/Admin/uers")),
    (func.to_hex(func.md5("abc")), "900150983cd24fb0d6963f7d28e17f72"),  # RFC 1321's test vector.
    (func.ascii("A"), 65),  # A function that ga4sdk does not translate.
]

AGGREGATE_CASES = [
    (func.count(), 4),
    (func.count(orders.total), 3),
    (func.count(orders.shop.distinct()), 2),
    (func.count().filter(orders.shop == "a"), 2),
    (func.count().filter(orders.shop == "a").filter(orders.id > 1), 1),
    (func.count(orders.shop.distinct()).filter(orders.id != 2), 1),
    (sa.cast(func.sum(orders.total).filter(orders.shop == "a"), INTEGER), 30),
    (sa.cast(func.sum(orders.total).filter(orders.id > 9), INTEGER), None),
    (sa.cast(func.sum(orders.total > 10), INTEGER), 2),
    (func.avg(orders.id), 2.5),
    (func.avg(orders.id > 1).filter(orders.id < 3), 0.5),
    (func.min(orders.shop), "a"),
    (func.max(orders.total), 30),
    (func.stddev(orders.total), 10.0),
    (func.variance(orders.total), 100.0),
    (func.countif(orders.total > 10), 2),
    (func.count_if(orders.total > 10).filter(orders.id > 9), 0),
    (func.bool_or(orders.total > 20), True),
    (func.logical_or(orders.total > 20).filter(orders.id < 3), False),
    (func.bool_and(orders.total > 10), False),
    (func.logical_and(orders.total > 0), True),
    (func.array_agg(orders.id).filter(orders.shop == "b"), [2]),
    (func.array_agg(orders.total).filter(orders.id < 3), [10]),
    (func.array_agg(orders.id).filter(orders.id > 9).is_(None), True),
    (func.array_agg(orders.id).aggregate_order_by(orders.total), [2, 1, 4, 3]),
    (func.array_agg(orders.id).aggregate_order_by(orders.total.desc()), [3, 4, 1, 2]),
    (func.array_agg(orders.id).aggregate_order_by(orders.total.nulls_last()), [1, 4, 3, 2]),
    (func.array_agg(orders.id).aggregate_order_by(orders.total.desc().nulls_first()), [2, 3, 4, 1]),
    (func.array_agg(orders.id).aggregate_order_by(orders.shop, orders.id.desc()).filter(orders.id != 2), [3, 4, 1]),
    (sa.aggregate_order_by(func.array_agg(orders.id).filter(orders.id > 1), orders.total), [2, 4, 3]),
    (func.array_agg(orders.shop.distinct()).aggregate_order_by(orders.shop.desc()).filter(orders.id > 0), ["b", "a"]),
    (func.string_agg(orders.shop, "{}").aggregate_order_by(orders.total), "b{}a{}a"),
    (func.aggregate_strings(orders.shop, "-").aggregate_order_by(orders.id.desc()).filter(orders.id > 1), "a-b"),
    (func.aggregate_strings(sa.case((orders.shop == "a", orders.shop)), "-"), "a-a"),
    (func.median(orders.total), Rejected("raw_sql", duckdb_value=20.0)),
    (func.percentile_disc(0.5).within_group(orders.total), Rejected("raw_sql", duckdb_value=20)),
]

# Each expected list is in the order of `id`.
WINDOW_CASES = [
    (func.row_number().over(order_by=orders.total), [2, 1, 4, 3]),
    (func.row_number().over(order_by=orders.total.asc()), [2, 1, 4, 3]),
    (func.row_number().over(order_by=orders.total.desc()), [3, 4, 1, 2]),
    (func.row_number().over(order_by=orders.total.nulls_last()), [1, 4, 3, 2]),
    (func.row_number().over(order_by=orders.total.desc().nulls_first()), [4, 1, 2, 3]),
    (func.row_number().over(partition_by=orders.shop, order_by=orders.id), [1, 1, 1, 2]),
    (func.rank().over(order_by=orders.shop), [2, 4, 1, 2]),
    (func.dense_rank().over(order_by=orders.shop), [2, 3, 1, 2]),
    (func.cume_dist().over(order_by=orders.shop), [0.75, 1.0, 0.25, 0.75]),
    (func.percent_rank().over(order_by=orders.id > 1), [0.0, 1 / 3, 1 / 3, 1 / 3]),
    (func.ntile(3).over(order_by=orders.id), [1, 1, 2, 3]),
    (func.lag(orders.total).over(order_by=orders.id), [None, 10, None, 30]),
    (func.lead(orders.total, 2, 0).over(order_by=orders.id), [30, 20, 0, 0]),
    (func.first_value(orders.id).over(order_by=orders.total), [2, 2, 2, 2]),
    (func.last_value(orders.id).over(order_by=orders.total, rows=(None, None)), [3, 3, 3, 3]),
    (func.nth_value(orders.total, 3).over(order_by=orders.id), [None, None, 30, 30]),
    (func.max(orders.total).over(order_by=orders.id, rows=(-1, 0)), [10, 10, 30, 30]),
    (func.count().over(order_by=orders.total, range_=(-10, 0)), [1, 1, 2, 2]),
    (func.count().filter(orders.shop == "a").over(order_by=orders.id), [1, 1, 1, 2]),
    (func.countif(orders.total > 10).over(partition_by=orders.shop), [1, 0, 1, 1]),
    (func.count().over(order_by=orders.shop, groups=(0, 0)), Rejected("rows=", duckdb_value=[2, 1, 1, 2])),
    (func.array_agg(orders.id).filter(orders.id == 1).over(), Rejected("subquery", duckdb_value=[[1]] * 4)),
    (
        func.array_agg(orders.id).aggregate_order_by(orders.total).over(),
        Rejected("order_by", duckdb_value=[[2, 1, 4, 3]] * 4),
    ),
]
