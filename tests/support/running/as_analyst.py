"""Run statements in chDB under deploy/clickhouse/analyst.xml: FOLDER, then one JSON list of them on stdin.

chDB always signs in as `default`, with an empty password. So the analyst is given that name.
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import chdb

FILES = Path(__file__).parents[3] / "deploy/clickhouse"
OWNER = "<{0}><no_password/><profile>default</profile><grants><query>GRANT ALL ON *.*</query></grants></{0}>"


def session(folder, analyst_name, *owners):
    config = ElementTree.parse(FILES / "analyst.xml")
    config.find("users/analyst").tag = analyst_name
    config.find("users").extend(ElementTree.fromstring(OWNER.format(name)) for name in owners)
    ElementTree.SubElement(config.find("profiles"), "default")
    ElementTree.SubElement(config.getroot(), "users_config").text = str(path := folder.with_name("users.xml"))
    config.write(path)
    return closing(chdb.connect(f"{folder}?config-file={path}"))


def answer(connection, statement):
    try:
        return [json.loads(line) for line in connection.query(statement, "JSONEachRow").bytes().splitlines()]
    except RuntimeError as error:
        return str(error)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with session(folder, "analyst", "default", "phaseline") as owner:
        owner.query((FILES / "analyst.sql").read_text())
    with session(folder, "default", "phaseline") as analyst:
        analyst.query("USE phaseline_public")
        print(json.dumps([answer(analyst, statement) for statement in json.load(sys.stdin)]))
