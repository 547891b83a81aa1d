"""Read a file as `phaseline import` does, without the positions."""

from ingest.files import Names, read_records


def read_file(name, file, names=None):
    return (result for _, result in read_records(name, file, names or Names()))
