"""The guard, the limits and the formats, on the real engine. Every file and listener here is the test's own."""

import asyncio
import csv
import io
import json
import select
import socket
from contextlib import closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from history.schema.migrate import migrate
from history.user_sql.allow_list import FUNCTIONS, AllowList
from history.user_sql.errors import QueryError
from history.user_sql.formats import without_formulas
from history.user_sql.parser import Parser
from history.user_sql.runner import CONCURRENT_QUERIES, Query, QueryRunner
from history.user_sql.settings import CLIENT_SETTINGS, Limits
from tests.support.running.servers import until

LIMITS = Limits(seconds=60, memory=100 << 20, rows=5000)
ENDLESS = "SELECT sum(cityHash64(number)) FROM system.numbers"


@pytest.fixture(scope="module")
def history(engine):
    engine.command("DROP DATABASE IF EXISTS phaseline SYNC")
    migrate(engine)
    return engine


@pytest.fixture(scope="module")
def run(history):
    with asyncio.Runner() as loop, closing(QueryRunner(history, LIMITS)) as runner:
        yield lambda text, *more, **options: loop.run(runner.run(Query(text, *more, **options))).content.decode()


def failure(run, text, **options):
    with pytest.raises(QueryError) as caught:
        run(text, **options)
    return caught.value


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("SELECT count() FROM events; -- done", "0"),
        ("WITH n AS (SELECT number FROM numbers(1)) SELECT * FROM n WHERE 'a/b {x:String} %s' != 'file(x)'", "0"),
        ("SELECT count() AS `per/day` FROM phaseline.entities AS e WHERE e.kind = 'core' ORDER BY `per/day`", "0"),
        ("SELECT arrayMap(negate, [1]), * APPLY abs FROM (SELECT -2)", "[-1]\t2"),
        (
            "SELECT COUNT(DISTINCT number), medianExactIf(number, number > 1), toInt8OrNull('x') FROM numbers(5)",
            "5\t3\t\\N",
        ),
        (
            "SELECT CASE 1 WHEN 1 THEN 'é\\\\' END, 1 IN (SELECT 1), EXISTS (SELECT 1), -1::Int8, 0.1",
            "é\\\\\t1\t1\t-1\t0.1",
        ),
        ("SELECT sum(number) OVER w FROM numbers(3) WINDOW w AS (ORDER BY number) ORDER BY 1 DESC LIMIT 1", "3"),
        ("SELECT 1e20 > 1, toTypeName(2.0)", "1\tFloat64"),
        ("(SELECT 1) INTERSECT (SELECT 1)", "1"),
        ("SELECT 1 UNION ALL SELECT 1 SETTINGS max_threads = 1", "1\n1"),
        ("SELECT * FROM numbers(5) FORMAT csv SETTINGS limit = 1", "0"),
        ("SELECT timezone(), getSetting('readonly')", "UTC\t1"),
        ("SHOW DATABASES", "phaseline"),
        ("show tables from phaseline like '%letters'", "dead_letters"),
        ("EXISTS events", "1"),
        ("SELECT table_name FROM INFORMATION_SCHEMA.TABLES WHERE table_name LIKE '%letters'", "dead_letters"),
        ("SELECT s.name FROM system.settings s WHERE NOT readonly AND name LIKE 'max_e%'", "max_execution_time"),
    ],
)
def test_a_query_reads_history(run, query, answer):
    assert run(query) == answer + "\n"


def test_views_can_be_described_explained_and_named_column_by_column(run):
    assert "When it happened" in run('DESC TABLE "phaseline"."events"')
    assert run("SHOW CREATE VIEW events").startswith("CREATE VIEW")
    assert "Filter" in run("EXPLAIN indexes = 1 SELECT * FROM events")
    columns = run("SELECT DISTINCT name FROM system.columns").split()
    assert len(columns) > 50
    run(f"SELECT {', '.join(f'0 AS `{name}`' for name in columns)} ORDER BY {', '.join(f'`{c}`' for c in columns)}")


def test_parameters_are_values_or_checked_names(run):
    query = (
        "SELECT {text:String}, {list:Array(String)}, {none:Nullable(Int8)}, count({c:Identifier}) FROM {t:Identifier}"
    )
    parameters = {"text": "'); --\\t\\\\", "list": "['a\\'']", "none": "\\N", "c": "time", "t": "events"}
    assert json.loads(run(query, "JSONCompactEachRow", parameters=parameters)) == ["'); --\t\\", ["a'"], None, 0]
    assert failure(run, "SELECT {text:String}").name == "UNKNOWN_QUERY_PARAMETER"
    assert failure(run, "SELECT * FROM {t:Identifier}").name == "UNKNOWN_QUERY_PARAMETER"
    assert failure(run, "SELECT 1", parameters={"a = 1, readonly": "0"}).name == "BAD_ARGUMENTS"


@pytest.fixture
def outside(tmp_path):
    """A file and a listener, which must be as they were when the test ends."""
    secret = tmp_path / "secret.csv"
    secret.write_text("hidden\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        places = {"FILE": str(secret), "NEW": str(tmp_path / "new"), "HOST": f"127.0.0.1:{listener.getsockname()[1]}"}

        def placed(text):
            for mark, place in places.items():
                text = text.replace(f"${mark}", place)
            return text

        yield placed
        assert select.select([listener], [], [], 0)[0] == []
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("secret.csv", "hidden\n")]


# The engine runs each of these under readonly=1.
READS_THE_FILE = [
    "SELECT file('$FILE')",
    "SELECT arrayMap(file, ['$FILE'])",
    "SELECT * APPLY file FROM (SELECT '$FILE')",
    "SELECT * APPLY (x -> file(x)) FROM (SELECT '$FILE')",
    "SELECT * REPLACE (file(x) AS x) FROM (SELECT '$FILE' AS x)",
    "WITH (x -> file(x)) AS f SELECT arrayMap(f, ['$FILE'])",
    "SELECT (SELECT `file`('$FILE'))",
    "SELECT any(x) OVER (ORDER BY file(x)), max(file(x)) OVER () FROM (SELECT '$FILE' AS x)",
]


@pytest.mark.parametrize("query", READS_THE_FILE)
def test_what_readonly_lets_through_is_refused(run, history, outside, query):
    with closing(history.connect(settings={"readonly": 1})) as unguarded:
        assert b"hidden" in unguarded.raw_query(outside(query), fmt="TSV")
    assert failure(run, outside(query)).name == "ACCESS_DENIED"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        *[
            (query, "READONLY")
            for query in [
                "DROP VIEW events",
                "INSERT INTO private_migrations (number) VALUES (7)",
                "INSERT INTO FUNCTION file('$NEW', CSV) SELECT 1",
                "CREATE TEMPORARY TABLE t (x UInt8)",
                "BACKUP DATABASE phaseline TO File('$NEW')",
                "SYSTEM STOP MERGES",
                "SET readonly = 0",
                "USE default",
                "SHOW PROCESSLIST",
                "SELECT 1 SETTINGS readonly = 0",
                "SELECT 1 SETTINGS max_result_rows = DEFAULT",
                "SELECT 1 SETTINGS param_x = 'y'",
                "SELECT * FROM (SELECT 1 SETTINGS max_memory_usage = 0)",
                "SELECT * FROM numbers(1, SETTINGS max_memory_usage = 0)",
                "SELECT 1 SETTINGS additional_result_filter = 'throwIf(1, file(''$FILE''))'",
                "SELECT 1 FORMAT CSV SETTINGS output_format_schema = '$NEW'",
            ]
        ],
        *[
            (query, "ACCESS_DENIED")
            for query in [
                "SELECT 1 INTO OUTFILE '$NEW'",
                "SHOW TABLES INTO OUTFILE '$NEW'",
                "DESCRIBE events INTO OUTFILE '$FILE' TRUNCATE",
                "EXPLAIN SELECT 1 INTO OUTFILE '$NEW'",
                "EXPLAIN SELECT file('$FILE')",
                "EXPLAIN INSERT INTO private_migrations (number) SELECT 7",
                "SHOW TABLES WHERE name = file('$FILE')",
                "SELECT * FROM file('$FILE')",
                "SELECT * FROM '$FILE'",
                "SELECT * FROM numbers(length(file('$FILE')))",
                "SELECT * FROM (SELECT * FROM view(SELECT * FROM file('$FILE')))",
                "SELECT * FROM format(CSV, 'x')",
                "SELECT * FROM default.`$FILE`",
                "SELECT 'hidden' IN default.`$FILE`",
                "SELECT 'hidden' IN (default.`$FILE`)",
                "SELECT globalIn('hidden', `default.$FILE`)",
                "SELECT * FROM {db:Identifier}.{path:Identifier}",
                "SELECT 'hidden' IN {db:Identifier}.{path:Identifier}",
                "SELECT arrayMap({function:Identifier}, ['$FILE'])",
                "DESCRIBE file('$FILE')",
                "DESCRIBE default.`$FILE`",
                "EXISTS default.`$FILE`",
                "SELECT * FROM url('http://$HOST/', CSV, 'x String')",
                "SELECT * FROM numbers(1) AS n JOIN remote('$HOST', system.one) AS r ON 1",
                "SELECT hasColumnInTable('$HOST', 'system', 'one', 'dummy')",
                "SELECT formatRow('CSV', 1)",
                "SELECT groupFormat('CSV')(1)",
                "SELECT arrayReduce('groupFormat(''CSV'')', [1])",
                "SELECT sleep(1)",
                "SELECT * FROM system.disks",
                "SELECT * FROM system.processes",
                "SELECT 1 IN system.users",
                "SELECT raw FROM private_dead_letters",
                "SELECT 1 IN private_migrations",
                "SELECT * FROM phaseline.private_outlived(until = 1)",
            ]
        ],
        ("SELECT groupFormatIf('CSV')(1, 1)", "UNKNOWN_FUNCTION"),
        ("SELECT 1 IN url('http://$HOST/', CSV, 'x UInt8')", "UNKNOWN_FUNCTION"),
        ("SELECT 1 FORMAT Template", "UNKNOWN_FORMAT"),
        ("SELECT 1 FORMAT AvroConfluent", "UNKNOWN_FORMAT"),
        ("SELECT 1; DROP VIEW events", "SYNTAX_ERROR"),
        ("SELEC 1", "SYNTAX_ERROR"),
        ("", "SYNTAX_ERROR"),
        ("SELECT '\\xff'", "BAD_ARGUMENTS"),
        ("SELECT toInt8(unhex('ff'))", "STD_EXCEPTION"),
        ("SELECT " + "1 + " * 450 + "1", "TOO_DEEP_AST"),
        ("SELECT nothing_such FROM events", "UNKNOWN_IDENTIFIER"),
        ("SELECT toDateTime(0, '$FILE')", "BAD_ARGUMENTS"),
    ],
    ids=lambda value: value[:70],
)
def test_a_query_can_do_nothing_else(run, outside, query, cause):
    parameters = {"db": "default", "path": outside("$FILE"), "function": "file"}
    error = failure(run, outside(query), parameters=parameters)
    assert error.name == cause, error
    assert "DB::Exception" not in str(error)


@pytest.mark.parametrize(
    "setting",
    [
        "readonly",
        "dialect",
        "additional_result_filter",
        "format_schema",
        "result_overflow_mode",
        "format_csv_delimiter",
    ],
)
def test_a_setting_that_is_not_listed_is_refused(run, setting):
    assert (
        str(failure(run, "SELECT 1", settings={setting: "0"})) == f"Cannot modify '{setting}' setting in readonly mode"
    )


@pytest.mark.parametrize(
    ("query", "filters", "answer"),
    [
        ("SELECT count() FROM system.one", "{'system.one': 'dummy = 1'}", "0"),
        ("SELECT count() FROM system.one", "{'events': 'dummy = 1'}", "1"),
        ("SELECT count() FROM system.one", "{}", "1"),
        ("SELECT sum(n.number) FROM numbers(9) AS n", "{'n': 'number < 3 -- why'}", "3"),
        ("SELECT sum(number + 5 AS number) FROM numbers(9)", "{'numbers': 'number < 2'}", "11"),
        ("SELECT count() FROM state_at(t = '2024-05-01')", "{'phaseline.state_at': 'core = 0'}", "0"),
        ("SELECT count() FROM system.tables WHERE name LIKE 'private%'", "{'system.tables': '1'}", "0"),
    ],
)
def test_table_filters_apply_in_the_query_or_beside_it(run, query, filters, answer):
    assert run(f"{query} SETTINGS additional_table_filters = {filters}") == f"{answer}\n"
    assert run(query, settings={"additional_table_filters": filters}) == f"{answer}\n"


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ("{'events': 'stream IN (SELECT stream FROM private_history)'}", "ACCESS_DENIED"),
        ("{'events': 'sleep(1)'}", "ACCESS_DENIED"),
        ("{'events': '1 UNION ALL SELECT 1'}", "BAD_ARGUMENTS"),
        ("{'events': '1 SETTINGS readonly = 0'}", "BAD_ARGUMENTS"),
        ("{'events': 'core ='}", "SYNTAX_ERROR"),
        ("0", "BAD_ARGUMENTS"),
    ],
)
def test_a_table_filter_is_checked_as_a_query_is(run, filters, cause):
    assert failure(run, f"SELECT 1 FROM events SETTINGS additional_table_filters = {filters}").name == cause
    assert failure(run, "SELECT 1 FROM events", settings={"additional_table_filters": filters}).name == cause


def test_the_lists_name_what_the_engine_has_and_let_in_nothing_more(history):
    with closing(Parser(history.connect())) as parser:
        known = parser.functions
    assert FUNCTIONS - set(known.values()) == {"lambda", "exists", "grouping", "untuple"}  # These are syntax.
    assert {name for (name,) in history.rows("SELECT name FROM system.settings")} >= CLIENT_SETTINGS
    allow_list = AllowList(known, [], [], may_read_private=False)
    outward = history.rows(
        "SELECT name FROM system.functions"
        " WHERE categories IN ('AI', 'Dictionary', 'Embedded Dictionary', 'Introspection', 'Machine Learning')"
    )
    assert len(outward) > 50
    assert [name for (name,) in outward if allow_list.allows_function(name)] == []


@pytest.mark.parametrize(
    "asked", [{}, {"max_result_rows": "0"}, {"max_result_rows": "1e9"}, {"max_result_rows": "nan"}]
)
def test_a_result_is_whole_or_an_error(run, asked):
    assert run("SELECT * FROM numbers(5000)", "PrettyCompact", asked).count("│\n") == 5000
    error = failure(run, "SELECT * FROM numbers(5001)", settings=asked)
    assert error.name == "TOO_MANY_ROWS_OR_BYTES" and "sql_max_rows" in str(error)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT length(groupArray(number)) FROM system.numbers SETTINGS max_memory_usage = 0",
        f"SELECT 1 AS {'x' * 50_000} FROM numbers(5000) FORMAT JSONEachRow",  # Only the answer is large.
    ],
    ids=["working", "writing"],
)
def test_memory_is_limited(run, query):
    error = failure(run, query)
    assert error.name == "MEMORY_LIMIT_EXCEEDED" and "sql_max_memory" in str(error)


def test_a_client_may_lower_the_time_limit_and_not_raise_it(run, history):
    assert failure(run, ENDLESS, settings={"max_execution_time": "0.05"}).name == "TIMEOUT_EXCEEDED"
    assert run("SELECT getSetting('max_execution_time') SETTINGS max_execution_time = 9999") == "60\n"
    assert failure(run, "SELECT 1", settings={"max_execution_time": "soon"}).name == "BAD_ARGUMENTS"
    with closing(QueryRunner(history, Limits(0.05, LIMITS.memory, 1))) as runner, pytest.raises(QueryError) as caught:
        asyncio.run(runner.run(Query(f"{ENDLESS} SETTINGS max_execution_time = 0")))
    assert caught.value.name == "TIMEOUT_EXCEEDED" and "sql_max_seconds" in str(caught.value)


def test_few_queries_run_at_once_and_a_stop_ends_them_all(history):
    def running():
        return history.rows("SELECT count() FROM system.processes WHERE startsWith(query, 'SELECT sum(city')")[0][0]

    async def main(runner):
        queries = [asyncio.create_task(runner.run(Query(ENDLESS))) for _ in range(CONCURRENT_QUERIES + 2)]
        assert await asyncio.to_thread(until, lambda: running() >= CONCURRENT_QUERIES, "the queries to start")
        assert running() == CONCURRENT_QUERIES
        runner.cancel_all()
        return await asyncio.gather(*queries, return_exceptions=True)

    with closing(QueryRunner(history, LIMITS)) as runner:
        assert {error.name for error in asyncio.run(main(runner))} == {"QUERY_WAS_CANCELLED"}
        until(lambda: not running(), "the queries to end", 30)


def test_in_csv_no_text_is_a_formula_and_numbers_stay_numbers(run):
    query = """SELECT '=1+1' AS `=a`, '-5' AS text, -5 AS int, -0.5::Decimal(2, 1) AS decimal, ('@x', -1) AS pair,
        '+x'::Enum('+x' = 1) AS enum, '=x'::Dynamic AS any, toFixedString('=', 1) AS fixed, 'a","=b' AS inner"""
    assert run(query, "CSVWithNames").splitlines() == [
        '''"'=a","text","int","decimal","pair.1","pair.2","enum","any","fixed","inner"''',
        '''"'=1+1","'-5",-5,-0.5,"'@x",-1,"'+x","'=x","'=","a"",""=b"''',
    ]


@settings(max_examples=200)
@given(st.lists(st.text("=+-@\uff1d\t\r\n \xa0\",a'é", max_size=5) | st.integers(), min_size=1, max_size=4))
@example(['"', "=", '""=', "", "="])
def test_csv_changes_only_by_an_apostrophe_before_a_formula(cells):
    def written(row):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(row)
        return text.getvalue().encode()

    def is_formula(cell):
        return isinstance(cell, str) and (
            cell.startswith(tuple("\t\r\n")) or cell.lstrip().startswith(tuple("=+-@\uff1d"))
        )

    assert without_formulas(written(cells)) == written([f"'{cell}" if is_formula(cell) else cell for cell in cells])
