"""The two compatibility promises."""

import tarfile

import pytest

from tests.released import stored, surface
from tests.support.inputs.events import core_event
from tests.support.running.servers import command


def test_the_public_surface_is_what_was_promised(launch):
    current, promised = surface.current(launch("up", "--data-dir", "data")), surface.promised()
    assert not sorted(promised - current), "these would break users"
    assert not sorted(current - promised), "to promise these too, run `python -m tests.released.surface`"


@pytest.mark.parametrize("form", ["folder", pytest.param("backup", marks=pytest.mark.system)])
@pytest.mark.parametrize("number", stored.FORMATS)
def test_stored_data_of_each_format_opens_whole_and_carries_on(launch, tmp_path, number, form):
    if form == "folder":
        with tarfile.open(stored.HERE / f"format-{number}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none.
            archive.extractall(tmp_path)
    else:
        restored = command("restore", stored.HERE / f"format-{number}.backup", "--data-dir", tmp_path / "data")
        assert restored.returncode == 0, restored.stderr
    server, expected = launch("up", "--data-dir", "data"), stored.expected(number)
    answers = stored.answers(server)
    assert {name: answers[name] for name in expected} == expected and len(expected["events"]) > 300
    server.post(core_event(2, "UpdateAdmitted"))
    assert [core["state"] for core in server.items("cores", engine="e", core=0)] == ["Updating"]
    assert server.differences() == []
