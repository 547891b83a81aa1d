"""`phaseline schemas`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from phaseline.commands.shared.options import Json, Prefix
from phaseline.settings.loading import load_settings
from schemas.errors import UserError, WrongCall
from schemas.topics import Topics
from schemas.versions import NEWEST_PUBLISHED, PUBLISHED, Schema


def _named(name: str) -> Schema:
    known = NEWEST_PUBLISHED | {key: schema for schema in PUBLISHED for key in (schema.name, str(schema.id))}
    if found := known.get(name.removesuffix(".avsc")):
        return found
    raise WrongCall(f"there is no schema {name!r}; there are {', '.join(each.name for each in PUBLISHED)}")


def _write(schema: Schema, folder: Path) -> Path:
    file = folder / f"{schema.name}.avsc"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(schema.text, "utf-8", newline="\n")
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None
    return file


def schemas(
    name: Annotated[
        str | None, typer.Argument(help="Print this one: `plugin.v1`, its id, or `plugin` for the newest.")
    ] = None,
    export: Annotated[Path | None, typer.Option(help="Write the .avsc files to this folder.")] = None,
    topic_prefix: Prefix = None,
    as_json: Json = False,
) -> None:
    """List, print or export the Avro schemas."""
    chosen = PUBLISHED if name is None else [_named(name)]
    if name is not None and not export:
        print(chosen[0].text, end="")
        return
    settings = load_settings(topic_prefix=topic_prefix)
    topics = Topics(settings.topic_prefix, settings.partitions)
    items: list[dict[str, Any]] = []
    for schema in chosen:
        topic = topics.source(schema.topic)
        item = {"name": schema.name, "id": schema.id, "topic": topic, "subject": f"{topic}-value"}
        item |= {"file": str(_write(schema, export))} if export else {}
        items.append(item | {"version": schema.version, "schema": json.loads(schema.text)})
    if as_json:
        print(json.dumps(items, indent=2))
    elif export:
        typer.echo("\n".join(typer.format_filename(item["file"]) for item in items))
    else:
        for item in [{"name": "NAME", "id": "ID", "topic": "TOPIC"}, *items]:
            print(f"{item['name']:<16}{item['id']:<5}{item['topic']}")
