"""The view `KIND_entities` of each declared kind, which has its names and fields as columns."""

from collections.abc import Iterator, Mapping

from history.declarations import fingerprint
from lifecycles.catalog import Catalog
from lifecycles.declared.declaration import Declaration

COMMENT = "The entities of one declared kind"  # by which these views are known
MADE_FOR = "private_views_made_for"  # a view whose comment says for which declarations all views were made

# A declaration's names have only letters, digits and `_`, so they cannot leave their quotes.
_VIEW = """
CREATE OR REPLACE VIEW phaseline.`{kind}_entities`
(
    {names}
    state String COMMENT 'The current state',
    reason Nullable(String) COMMENT 'The reason that its events gave',
    since DateTime64(9, 'UTC') COMMENT 'When it entered that state',
    opened DateTime64(9, 'UTC') COMMENT 'When it was first heard of',
    closed Bool COMMENT 'Whether its life has ended',
    {fields}
    id String COMMENT 'Stable, and safe in a URL',
    detail String COMMENT 'What else is known, as JSON: the same as `detail` in the API',
    stream String COMMENT 'The stream that holds it. Filter by it for speed'
) AS
(
    SELECT {name_values} state, reason, since, opened, closed, {field_values} id, detail, stream FROM
    (
        SELECT state, reason, since, opened, closed, id, detail, stream, fields FROM phaseline.entities
        WHERE kind = '{kind}' AND startsWith(stream, '{lifecycle}.')
    )
)
COMMENT '{comment}';
"""


def view_names(catalog: Catalog) -> list[str]:
    return [f"{kind}_entities" for each in catalog.declarations.values() for kind in each.kinds]


def made_for(declarations: Mapping[str, Declaration]) -> str:
    return fingerprint(*(declarations[name] for name in sorted(declarations)))


def _views_of(declaration: Declaration) -> Iterator[str]:
    for kind in declaration.kinds:
        names = declaration.naming_fields if kind == declaration.member_kind else declaration.names
        yield _VIEW.format(
            kind=kind,
            lifecycle=declaration.name,
            names="".join(f"`{name}` String COMMENT 'A part of its name', " for name in names),
            fields="".join(
                f"`{name}` Nullable(String) COMMENT 'The latest value, or NULL if no event has given one', "
                for name in declaration.fields
            ),
            name_values="".join(f"JSONExtractString(fields, '{name}') AS `{name}`, " for name in names),
            field_values="".join(
                f"JSONExtract(fields, '{name}', 'Nullable(String)') AS `{name}`, " for name in declaration.fields
            ),
            comment=COMMENT,
        )


def declared_views(catalog: Catalog) -> str:
    """It must end the script of all views, since its last statement says that they are whole."""
    views = "".join(view for each in catalog.declarations.values() for view in _views_of(each))
    mark = made_for(catalog.declarations)
    return f"{views}CREATE OR REPLACE VIEW phaseline.{MADE_FOR} AS (SELECT 1) COMMENT '{mark}';\n"
