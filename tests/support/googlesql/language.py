"""The subset of GoogleSQL that BigQuery documents. ZetaSQL rejects any feature that is not listed here."""

import functools

from zetasql.wasi._pb2.zetasql.proto.options_pb2 import (
    AnalyzerOptionsProto,
    LanguageOptionsProto,
    ZetaSQLBuiltinFunctionOptionsProto,
)
from zetasql.wasi._pb2.zetasql.public import options_pb2
from zetasql.wasi._pb2.zetasql.public.builtin_function_pb2 import FunctionSignatureId
from zetasql.wasi._pb2.zetasql.resolved_ast.resolved_node_kind_pb2 import ResolvedNodeKind

_FEATURES = """
    ANALYTIC_FUNCTIONS TABLESAMPLE GROUP_BY_ROLLUP GROUPING_SETS GROUPING_BUILTIN GROUP_BY_ALL GROUP_BY_STRUCT
    GROUP_BY_ARRAY NUMERIC_TYPE BIGNUMERIC_TYPE DECIMAL_ALIAS INTERVAL_TYPE CIVIL_TIME PARAMETERIZED_TYPES
    JSON_TYPE JSON_ARRAY_FUNCTIONS JSON_VALUE_EXTRACTION_FUNCTIONS JSON_LAX_VALUE_EXTRACTION_FUNCTIONS
    JSON_CONSTRUCTOR_FUNCTIONS JSON_MUTATOR_FUNCTIONS JSON_KEYS_FUNCTION NAMED_ARGUMENTS
    WITH_ON_SUBQUERY WITH_RECURSIVE WITH_EXPRESSION SELECT_STAR_EXCEPT_REPLACE QUALIFY PIVOT UNPIVOT IS_DISTINCT
    ORDER_BY_IN_AGGREGATE LIMIT_IN_AGGREGATE HAVING_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_AGGREGATE
    NULL_HANDLING_MODIFIER_IN_ANALYTIC NULLS_FIRST_LAST_IN_ORDER_BY SAFE_FUNCTION_CALL FORMAT_IN_CAST
    WEEK_WITH_WEEKDAY DATE_TIME_CONSTRUCTORS DATE_ARITHMETICS EXTENDED_DATE_TIME_SIGNATURES TIME_BUCKET_FUNCTIONS
    ADDITIONAL_STRING_FUNCTIONS ALLOW_REGEXP_EXTRACT_OPTIONALS ALIASES_FOR_STRING_AND_DATE_FUNCTIONS
    CONCAT_MIXED_TYPES INVERSE_TRIG_FUNCTIONS CBRT_FUNCTIONS ROUND_WITH_ROUNDING_MODE LITERAL_CONCATENATION
    BARE_ARRAY_ACCESS STRUCT_POSITIONAL_ACCESSOR LIKE_ANY_SOME_ALL LIKE_ANY_SOME_ALL_ARRAY ALLOW_CONSECUTIVE_ON
    CORRESPONDING CORRESPONDING_FULL BY_NAME ALLOW_DASHES_IN_TABLE_NAME
    DISABLE_FLOAT32 DISABLE_ARRAY_MIN_AND_MAX DISABLE_ARRAY_SUM_AND_AVG
    CREATE_TABLE_PARTITION_BY CREATE_TABLE_CLUSTER_BY CREATE_TABLE_NOT_NULL CREATE_TABLE_FIELD_ANNOTATIONS
    CREATE_TABLE_AS_SELECT_COLUMN_LIST CREATE_TABLE_COPY CREATE_VIEW_WITH_COLUMN_LIST
    CREATE_VIEWS_WITH_COLUMN_OPTIONS OMIT_INSERT_COLUMN_LIST
"""
_STATEMENTS = """
    QUERY INSERT DELETE UPDATE ASSERT BEGIN COMMIT ROLLBACK CREATE_TABLE CREATE_TABLE_AS_SELECT CREATE_VIEW
    ALTER_TABLE DROP
"""
_UNSUPPORTED_FUNCTIONS = (
    *("FN_ARRAY_INCLUDES", "FN_ARRAY_IS_DISTINCT", "FN_ARRAY_FILTER", "FN_ARRAY_TRANSFORM"),
    *("FN_IFERROR", "FN_ISERROR", "FN_NULLIFERROR"),
)


@functools.cache
def get_language_options():
    return LanguageOptionsProto(
        product_mode=options_pb2.PRODUCT_EXTERNAL,
        enabled_language_features=[options_pb2.LanguageFeature.Value(f"FEATURE_{name}") for name in _FEATURES.split()],
        supported_statement_kinds=[ResolvedNodeKind.Value(f"RESOLVED_{name}_STMT") for name in _STATEMENTS.split()],
        reserved_keywords=["QUALIFY"],
    )


def build_analyzer_options(**settings):
    return AnalyzerOptionsProto(
        language_options=get_language_options(), default_timezone="UTC", prune_unused_columns=True, **settings
    )


@functools.cache
def get_function_options():
    excluded_ids = [number for name, number in FunctionSignatureId.items() if name.startswith(_UNSUPPORTED_FUNCTIONS)]
    return ZetaSQLBuiltinFunctionOptionsProto(
        language_options=get_language_options(), exclude_function_ids=excluded_ids
    )
