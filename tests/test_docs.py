"""The examples in the manual work."""

import json
import re
import subprocess
import sys
from pathlib import Path

from phaseline.settings import Settings, load_settings
from tests.support.servers import until

ROOT = Path(__file__).parents[1]


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_readmes_events_and_the_sql_examples(launch):
    server = launch("up", "--demo", "--data-dir", "data")
    server.post(*json.loads(re.search(r"'(\[.*\])'", examples("README.md", "sh")[1], re.DOTALL)[1]))
    assert server.get("pipelines/edge/logs/main/readyz").status_code == 200
    for query in examples("docs/sql.md", "sql"):
        assert until(lambda query=query: server.sql(query), query)


def test_the_producer_example(launch, kafka):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    script = examples("docs/producers.md", "python")[0]
    script = script.replace("127.0.0.1:9092", kafka.address).replace('"phaseline.', f'"{kafka.prefix}.')
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert until(lambda: server.get("pipelines/edge/logs/main/readyz").status_code == 200, "readiness")


def test_the_policy_example(tmp_path):
    (tmp_path / "config.yaml").write_text(examples("docs/api.md", "yaml")[0])
    assert str(load_settings(tmp_path / "config.yaml").policies[0].ready_quorum) == "Percent(80)"


def test_every_setting_is_documented():
    page = (ROOT / "docs/running.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []
