"""What `phaseline sql` and the SQL port both run their queries with."""

from contextlib import closing

from history.database import Database
from history.user_sql.runner import QueryRunner
from history.user_sql.settings import Limits
from phaseline.settings import Settings
from phaseline.supervisor import Supervisor


def open_query_runner(parts: Supervisor, settings: Settings, database: Database) -> QueryRunner:
    limits = Limits(settings.sql_max_seconds, settings.sql_max_memory, settings.sql_max_rows)
    return parts.enter_context(closing(QueryRunner(database, limits)))
