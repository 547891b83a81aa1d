"""Read a file as `phaseline import` does, without the positions."""

from ingest.files.detection import Names
from ingest.files.reading import read_records


def read_file(name, file, names=None):
    return (result for _, result in read_records(name, file, names or Names()))
