"""The manual fits the product. Its shell commands and its queries have tests of their own."""

import json
import os
import re
import shutil
from functools import cache

import pytest

from lifecycles.pipeline.policy import DEFAULT_POLICY
from phaseline.settings.loading import SECRETS, load_settings
from phaseline.settings.model import Settings
from schemas.records.base import Record
from tests.docs.reader import is_run
from tests.support.diagrams import DIAGRAM, diagrams, redrawn
from tests.support.inputs.events import at
from tests.support.manual import (
    COMMAND_LINE,
    INDEX,
    MAKE_TARGETS,
    PAGES,
    ROOT,
    code_spans,
    examples,
    flags_of,
    inline,
    shell_commands,
    subcommand,
    text_of,
    tokens,
)

SETTINGS = {*Settings.model_fields, *(f"{name}_file" for name in SECRETS)}
VARIABLES_THAT_ARE_NO_SETTING = {"config", "fuzz", "conformance_dir", "require_servers", "test_", "api_service_host"}
NAMES_OF_OTHER_PROGRAMS = {"sage_data_client", "to_csv", "format_avro_schema_registry_url"}
FLAGS_OF_OTHER_PROGRAMS = {"--db-password", "--max-time", "--show-managed-fields"}
every_page = pytest.mark.parametrize("page", PAGES)


def links(page):
    found = [each.attrs.get("href") or each.attrs["src"] for each in inline(page, "link_open", "image")]
    places = [link.partition("#") for link in found if "://" not in link]
    return [(((ROOT / page).parent / file).resolve() if file else ROOT / page, anchor) for file, _, anchor in places]


def anchors(file):
    parsed = tokens(file)
    headings = [parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def indexed(sort):
    """The pages that the index calls a Guide, or a Reference."""
    return [f"docs/{file}" for file in re.findall(rf"\((\S+)\) \| {sort} \|", text_of(INDEX))]


def opening(page):
    """The paragraph after the title."""
    return text_of(page).split("\n\n")[1]


def tabled_settings(page):
    """The names in the first column of each table of settings."""
    rows = "".join(re.findall(r"^\| \[?Setting\b.*\n((?:\|.*\n)+)", text_of(page), re.MULTILINE))
    return {name for row in rows.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])}


@cache
def words_of_the_source():
    folders = (
        "schemas",
        "lifecycles",
        "history",
        "processors",
        "ingest",
        "query_api",
        "phaseline",
        "deploy",
        "benchmarks",
        "examples",
    )
    files = [
        file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"
    ]
    return {word for file in files for word in re.findall(r"\w+", file.read_text(errors="ignore"))}


@every_page
def test_links_and_anchors_resolve(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_leads_to_every_page():
    assert ROOT / INDEX in {file for file, _ in links("README.md")}
    assert {ROOT / page for page in PAGES} - {file for file, _ in links(INDEX)} == {ROOT / "README.md", ROOT / INDEX}


def test_the_readme_gives_the_first_guides_in_order():
    listed = re.findall(r"^\d\. \[.*?\]\((.*?)\)", text_of("README.md"), re.MULTILINE)
    assert listed == [page for page in PAGES if page.startswith("docs/start/")]


def test_the_index_says_which_pages_are_guides():
    for_users = {page for page in PAGES if page.count("/") == 2 and not page.startswith("docs/contributors/")}
    assert {*indexed("Guide"), *indexed("Reference")} == for_users
    assert {page for page in for_users if opening(page).startswith("You want ")} == set(indexed("Guide"))


@pytest.mark.parametrize("page", indexed("Guide"))
def test_a_guide_has_an_example_that_is_run(page):
    asking = [command for command in shell_commands(page) if re.match(r"phaseline |curl ", command)]
    assert any(map(is_run, asking)) or examples(page, "sql")


def test_the_glossary_is_in_alphabetical_order():
    _, *terms = anchors("docs/glossary.md")
    assert terms == sorted(set(terms))


def test_every_setting_is_documented():
    assert tabled_settings("docs/operators/settings.md") == set(Settings.model_fields)


def test_every_command_and_make_target_is_documented():
    named = {span.removeprefix("phaseline ").split()[0] for span in code_spans("docs/operators/commands.md")}
    assert set(COMMAND_LINE.commands) - named == set()
    assert {f"make {target}" for target in MAKE_TARGETS} - set(code_spans("docs/contributors/development.md")) == set()


@every_page
def test_no_setting_or_name_is_made_up(page):
    variables = {name.lower() for name in re.findall(r"\bPHASELINE_(\w+)", text_of(page))}
    assert variables - SETTINGS - VARIABLES_THAT_ARE_NO_SETTING == set()
    assert tabled_settings(page) - SETTINGS - set(DEFAULT_POLICY.terms.settings) == set()
    # tests/query_api/test_metrics.py compares the metrics with a real scrape.
    names = {span for span in code_spans(page) if re.fullmatch(r"(?!phaseline_)[a-z]+(_[a-z]+)+", span)}
    aliases = set(re.findall(r"\bAS (\w+)", "".join(examples(page, "sql"))))
    assert names - aliases - SETTINGS - words_of_the_source() - NAMES_OF_OTHER_PROGRAMS == set()


@every_page
def test_commands_in_the_text_exist(page):
    for first, *rest in map(str.split, code_spans(page)):
        if first == "phaseline":
            command, arguments = subcommand(rest)
            assert {word for word in arguments if word.startswith("--")} <= flags_of(command), rest
        elif first == "make":
            assert rest[0] in MAKE_TARGETS
        elif re.fullmatch(r"--[a-z-]+", first) and page != "docs/operators/benchmarks.md":
            assert first in flags_of(COMMAND_LINE) | FLAGS_OF_OTHER_PROGRAMS


@every_page
def test_every_block_says_its_language(page):
    """Or a command could escape the test of `sh` blocks."""
    assert {token.info for token in tokens(page) if token.type in ("fence", "code_block")} <= {
        *("sh", "sql", "python", "json", "yaml", "mermaid", "text")
    }


def test_the_diagrams_are_up_to_date():
    drawn = diagrams()
    assert sorted(name for page in PAGES for name in DIAGRAM.findall(text_of(page))) == sorted(drawn)
    outdated = [page for page in PAGES if redrawn(text_of(page), drawn) != text_of(page)]
    assert outdated == [], "run python -m tests.support.diagrams"


def test_the_policy_example(tmp_path):
    (tmp_path / "config.yaml").write_text(examples("docs/dashboards/probes.md", "yaml")[0])
    assert str(load_settings(tmp_path / "config.yaml").policies[0].ready_quorum) == "Percent(80)"


def test_the_example_of_a_new_lifecycle(launch, tmp_path):
    copy, page = tmp_path / "source", "docs/contributors/adding-a-lifecycle.md"
    for package in ("schemas", "lifecycles"):  # The other packages must need no change.
        shutil.copytree(ROOT / package, copy / package)
    for source in examples(page, "python"):
        (copy / source.splitlines()[0].removeprefix("# ")).write_text(source)
    schema = json.loads((ROOT / "schemas/avro/plugin.v1.avsc").read_text())
    schema["fields"] = [field for field in schema["fields"] if field["name"] in Record.__struct_fields__]
    schema["fields"].append(json.loads(examples(page, "json")[0]))
    (copy / "schemas/avro/backup.v1.avsc").write_text(json.dumps(schema))
    for file, imported, before, added in (
        (
            "schemas/versions.py",
            "schemas.records.backup import BackupRecord",
            "_load(101",
            "_load(801, BackupRecord, 1)",
        ),
        ("lifecycles/shipped.py", "lifecycles.backup import BACKUPS", "pipelines(policies),", "BACKUPS"),
    ):
        (copy / file).write_text(f"from {imported}\n" + (copy / file).read_text().replace(before, f"{added}, {before}"))

    server = launch("up", "--data-dir", "data", PYTHONPATH=f"{copy}{os.pathsep}{ROOT}")
    for second, event_type in ((2, "failed"), (0, "copying"), (3, "done"), (0, "copying")):
        event = {"time": at(second), "type": event_type, "database": "orders"}
        assert server.http.post("/api/v1/events/backup", json=event).json()["accepted"] == 1
    [backup] = server.items("backups", database="orders", state="failed")
    assert [bool(each["anomalies"]) for each in server.items("timeline", id=backup["id"])] == [False, False, True]
    assert server.sql("SELECT previous, state FROM transitions ORDER BY time") == [
        (None, "copying"),
        ("copying", "failed"),
    ]
    assert server.sql("SELECT database, state FROM entities") == [("orders", "failed")]
    assert server.differences() == []
