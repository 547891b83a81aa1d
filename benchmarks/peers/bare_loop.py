"""aiokafka and fastavro alone, with no validation, rules or storage: BROKER PREFIX GROUP FOLDER"""

import asyncio
import signal
import sys
import time
from io import BytesIO
from pathlib import Path

from aiokafka import AIOKafkaConsumer
from fastavro import schemaless_reader

from benchmarks.messages import FRAMING_BYTES, PARTITIONS
from schemas.topics import Topics
from schemas.versions import SCHEMAS

_COMMIT_MS = 500


async def count_decoded(broker: str, prefix: str, group: str) -> int:
    schemas = {b"\0" + number.to_bytes(4): schema.parsed for number, schema in SCHEMAS.items()}
    decoded, stopping, committed_at = 0, asyncio.Event(), 0.0
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    settings = {"group_id": group, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer(*Topics(prefix, PARTITIONS).sources, bootstrap_servers=broker, **settings) as consumer:
        while not stopping.is_set():
            for records in (await consumer.getmany(timeout_ms=_COMMIT_MS, max_records=2_000)).values():
                for record in records:
                    body = BytesIO(record.value)
                    schemaless_reader(body, schemas[body.read(FRAMING_BYTES)], None)
                decoded += len(records)
            if decoded and time.monotonic() > committed_at + _COMMIT_MS / 1000:
                await consumer.commit()
                committed_at = time.monotonic()
    return decoded


if __name__ == "__main__":
    Path(sys.argv[4], "decoded").write_text(str(asyncio.run(count_decoded(*sys.argv[1:4]))))
