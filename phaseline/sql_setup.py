"""What `phaseline sql` and the SQL port both run their queries with."""

from contextlib import closing

from history.user_sql.runner import QueryRunner
from history.user_sql.settings import Limits
from phaseline.opening import open_history
from phaseline.settings import Settings
from phaseline.supervisor import Supervisor


async def open_query_runner(parts: Supervisor, settings: Settings) -> QueryRunner:
    limits = Limits(settings.sql_max_seconds, settings.sql_max_memory, settings.sql_max_rows)
    return parts.enter_context(closing(QueryRunner(await open_history(parts, settings), limits)))
