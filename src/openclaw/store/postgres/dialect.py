"""Translates the shared queries from SQLite's dialect, and refuses what it does not know.

A word belongs in `_KNOWN` only if it means the same in both databases, or is PostgreSQL's own.
"""

import re
from functools import lru_cache
from itertools import count

_KNOWN = """ALL AND AS BETWEEN BY CASE CONFLICT CROSS DELETE DESC DISTINCT DO ELSE END EXISTS FILTER
    FROM GROUP IN INSERT INTO JOIN LEFT LIMIT NOT NOTHING NULL OFFSET ON OR ORDER RETURNING SELECT
    SET THEN UNION UPDATE USING VALUES WHEN WHERE WITH coalesce( count( length( lower( max( min(
    replace( sum( ANY LATERAL btrim( cardinality( current_database( current_setting( encode(
    generate_series( has_schema_privilege( hashtextextended( listed( nextval(
    pg_total_relation_size( quote_ident( pg_try_advisory_xact_lock( sought( string_agg(
    string_to_array( strpos( to_regnamespace( unnest(""".split()  # noqa: SIM905
_LITERAL = r"'(?:[^']|'')*'"
# Comments, a second statement, quoted names, named parameters, and `NOT IN carray`.
_UNKNOWN_SYNTAX = r"""--|/\*|[;"`]|(?<!:):\w|[@$]\w|NOT IN carray"""
_REWRITES = (
    (r"\binstr\(", "strpos("),
    (r" (INDEXED BY \w+|NOT INDEXED)", ""),
    (r"IN carray\((\$\d+)\)", r"= ANY(\1)"),
    (r"(?:carray|json_each)\((\$\d+)\)", r"unnest(\1) listed(value)"),
    (r"CAST\(group_concat\((\w+)\) AS BLOB\)", r"string_agg(\1::text, ',')::bytea"),
)
_NEXT_CLAUSE = r"CROSS|LEFT|JOIN|WHERE|GROUP|ORDER|LIMIT|UNION|RETURNING|ON CONFLICT"


@lru_cache(512)
def translated(query: str) -> bytes:
    return _with_literals(_translate(query), query)


@lru_cache(128)
def for_many(query: str) -> tuple[bytes, list[int]]:
    """Turn a query for one row into one for arrays, and list the columns that it takes."""
    single = _translate(query)
    used = sorted(set(map(int, re.findall(r"\$(\d+)", single))))
    arrays = ", ".join(f"${number}" for number in range(1, len(used) + 1))
    source = f"unnest({arrays}) many({', '.join(f'p{number}' for number in used)})"
    sql = re.sub(r"\$(\d+)", r"p\1", single)
    cut = _find(sql, "VALUES|WHERE|SELECT|USING" + ("|FROM" if sql.startswith("UPDATE") else ""))
    head, rest = sql[:cut], sql[cut:].lstrip()
    if sql.startswith("INSERT") and rest.startswith("VALUES ("):
        end = _find(rest, "(?!)", start=len("VALUES ("))
        _refuse_if(rest[end + 1 :].lstrip().startswith(","), "several rows", query)
        whole = f"{head} SELECT {rest[len('VALUES (') : end]} FROM {source}{rest[end + 1 :]}"
    else:
        word = {"UPDATE": "FROM", "DELETE": "USING"}.get(sql[:6])
        _refuse_if(not (word and rest.startswith("WHERE")), "this form for many rows", query)
        whole = f"{head} {word} {source} {rest}"
    return _with_literals(whole, query), [number - 1 for number in used]


def _translate(query: str) -> str:
    """Translate a query, with `'n'` in place of the nth literal so that no rule can alter one."""
    literals, numbers = count(), count(1)
    sql = re.sub(_LITERAL, lambda _: f"'{next(literals)}'", query)
    _refuse_if(re.search(_UNKNOWN_SYNTAX, sql), "this syntax", query)
    _refuse_if(re.search(r"\?\d", sql) and re.search(r"\?(?!\d)", sql), "? beside ?N", query)
    sql = re.sub(r"\?(\d*)", lambda found: f"${found[1] or next(numbers)}", sql)
    for pattern, replacement in _REWRITES:
        sql = re.sub(pattern, replacement, sql)
    # In SQLite a CROSS JOIN fixes the order of the loops. Here, LATERAL with OFFSET 0 does that.
    while join := re.search(r"CROSS JOIN ((?:\w+ )?(\w+))\s+ON (?!CONFLICT)", sql):
        end = _find(sql, _NEXT_CLAUSE, join.end(), or_comma=True)
        lateral = f"(SELECT * FROM {join[1]} WHERE {sql[join.end() : end]} OFFSET 0) {join[2]}"
        sql = f"{sql[: join.start()]}CROSS JOIN LATERAL {lateral}{sql[end:]}"
    for join in re.finditer("CROSS JOIN", sql):
        rest = sql[_find(sql, f"{_NEXT_CLAUSE}|ON|USING", join.end()) :]
        _refuse_if(re.match(r"\s+(ON(?! CONFLICT)|USING)\b", rest), "this CROSS JOIN", query)
    for word in re.findall(r"\b[A-Z]{2,}\b|\b[a-z_]\w*\(", sql):
        _refuse_if(word not in _KNOWN, word, query)
    return sql


def _find(sql: str, words: str, start: int = 0, *, or_comma: bool = False) -> int:
    """The offset of the next of the words outside parentheses, or of the enclosing `)`."""
    depth, comma = 0, "|," if or_comma else ""
    for token in re.compile(rf"\s*[()]|\s+(?:{words})\b{comma}").finditer(sql, start):
        depth += token[0].count("(")
        if not depth:
            return token.start()
        depth -= token[0].count(")")
    return len(sql)


def _with_literals(sql: str, query: str) -> bytes:
    literals = re.findall(_LITERAL, query)
    return re.sub(r"'(\d+)'", lambda found: literals[int(found[1])], sql).encode()


def _refuse_if(is_unknown: object, what: str, query: str) -> None:
    if is_unknown:
        raise NotImplementedError(f"cannot translate {what} for PostgreSQL: {query}")
