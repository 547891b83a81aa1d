"""How soon Chromium has drawn the web page's overview and a search, on a large simulated fleet."""

import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from playwright.async_api import Browser, async_playwright

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed, Line, figure, progress
from benchmarks.messages import digest
from benchmarks.steps import as_json, until_fresh, until_idle
from schemas.records.base import Record
from schemas.records.pipeline import ErrorSummary, PipelineRecord
from schemas.records.plugin import PluginRecord
from schemas.times import HOUR, SECOND

_BAR_MS, _PATIENCE_MS = 1_000, 60_000
_CORES, _ENGINES, _NODES, _RUNS_A_PLUGIN = 4, 20, 50, 100
_ONE_PIPELINE_IN, _ONE_RUN_IN = 100, 23  # fails
_BATCH = 5_000
_STORING_CODE = ("schemas/**/*.py", "lifecycles/**/*.py", "history/*.py", "history/schema/**/*.sql")

# Gives the time since navigation began, once the text has every pattern, nothing is awaited, and that is painted.
_WATCH = """([patterns, patience]) => new Promise((resolve) => {
  const text = () => document.querySelector("main")?.innerText ?? "";
  const isAwaited = (shown) => /(Loading|Checking|Searching).*…/.test(shown);
  const isDrawn = (shown) => patterns.every((it) => RegExp(it).test(shown)) && !isAwaited(shown);
  const look = () => {
    if (isDrawn(text())) setTimeout(() => resolve({ ms: performance.now() }));
    else if (performance.now() > patience) resolve({ text: text() });
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
})"""


class _View(NamedTuple):
    address: str
    patterns: list[str]  # that its text has once it is drawn


def _pipelines(count: int, start: int) -> Iterator[Record]:
    for number in range(count):
        names: Any = {"engine": f"engine-{number % _ENGINES}", "group": "logs", "pipeline": f"flow-{number:05}"}
        for step, event_type in enumerate(("Admitted", "Ready")):
            for core in range(_CORES):
                yield PipelineRecord(time=start + (number + step) * SECOND, type=event_type, core=core, **names)
        if number % _ONE_PIPELINE_IN == 0:
            error = ErrorSummary("panic", "exporter queue closed")
            yield PipelineRecord(time=start + (number + 60) * SECOND, type="RuntimeError", core=1, error=error, **names)


def _runs(count: int, start: int) -> Iterator[Record]:
    """Over 22 hours. Each failure has an error of its own."""
    plugins = max(1, count // _RUNS_A_PLUGIN)
    for number in range(count):
        plugin, queued = number % plugins, start + number * (22 * HOUR // count)
        names: Any = {"node": f"W{plugin % _NODES:03}", "goal": "survey", "plugin": f"sampler-{plugin // _NODES}"}
        names["run"] = f"run-{number:06}"
        failure = {"type": "failed", "reason": "Error", "error_log": f"no space left on volume v{number:06}x"}
        end: Any = {"type": "completed"} if number % _ONE_RUN_IN else failure
        yield PluginRecord(time=queued, type="queued", **names)
        yield PluginRecord(time=queued + 5 * SECOND, type="running", **names)
        yield PluginRecord(time=queued + 65 * SECOND, **end, **names)


async def _loaded(bench: Bench) -> tuple[Path, bool]:
    """The data folder, and whether it is from an earlier invocation. The events end an hour before they are sent."""
    pipelines, runs = bench.options.page_pipelines, bench.options.page_runs
    name, code = f"page-{pipelines}-{runs}", digest(*_STORING_CODE, "benchmarks/measures/page.py")
    complete = bench.path("data", name) / "bench-page.txt"
    if complete.exists():
        # The overview looks at the last day, so it would have less to do with old data.
        is_current = complete.read_text() == code and time.time() - complete.stat().st_mtime < 3600
        if {"never": False, "same-code": is_current, "always": True}[bench.options.reuse]:
            return complete.parent, True
    progress(f"loading {pipelines:,} pipelines and {runs:,} runs")
    start = time.time_ns() - 23 * HOUR
    async with bench.up(PHASELINE, bench.empty_data_folder(name)) as server:
        await server.until_ready()
        for topic, records in (("pipeline", _pipelines(pipelines, start)), ("plugin", _runs(runs, start))):
            while batch := list(islice(records, _BATCH)):
                await server.post(topic, as_json(batch))
    complete.write_text(code)
    return complete.parent, False


def _views(pipelines: int, runs: int, sample: int) -> dict[str, _View]:
    """Each sample searches for something else."""
    failing = len(range(0, pipelines, _ONE_PIPELINE_IN))
    pipeline = (pipelines - 1 - 37 * sample) % pipelines
    run = _ONE_RUN_IN * ((runs // _ONE_RUN_IN // 2 + 37 * sample) % (runs // _ONE_RUN_IN))
    return {
        "overview": _View("", [rf"\b{failing:,} pipelines?( are| is)? not ready", "exporter queue closed"]),
        "search for a part of a name": _View(
            f"search?{urlencode({'q': f'ow-{pipeline:05}'})}", [re.escape(f"flow-{pipeline:05}")]
        ),
        "search for a part of an error": _View(
            f"search?{urlencode({'q': f'volume v{run:06}x'})}", [re.escape(f"run-{run:06}")]
        ),
    }


async def _drawn_ms(browser: Browser, url: str, view: _View) -> float:
    """In a new profile, so the page's files are fetched too."""
    async with await browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = await context.new_page()
        await page.goto(f"{url}/#/{view.address}", wait_until="commit")
        outcome = await page.evaluate(_WATCH, [view.patterns, _PATIENCE_MS])
    if "ms" not in outcome:
        raise Failed(f"#/{view.address} never showed {view.patterns}; it says {outcome['text'][:1000]!r}")
    return float(outcome["ms"])


async def measure(bench: Bench) -> AsyncIterator[Line]:
    pipelines, runs = bench.options.page_pipelines, bench.options.page_runs
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        raise Failed("there is no `chromium` on the PATH")
    if runs < _ONE_RUN_IN:
        raise Failed("too few runs would fail; raise --page-runs")
    data, is_reused = await _loaded(bench)
    async with bench.up(PHASELINE, data) as server, async_playwright() as playwright:
        await server.until_ready()
        await until_fresh(server, "pipelines", "plugin-runs")
        counts = await server.sql("SELECT kind, count() AS n FROM entities GROUP BY kind")
        stored = {row["kind"]: int(row["n"]) for row in counts}
        if (stored.get("pipeline"), stored.get("plugin_run")) != (pipelines, runs):
            raise Failed(f"the server has {stored}, which is not the whole fleet")
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield f"{pipelines:,} pipelines and {runs:,} runs{', reused' * is_reused}; Chromium {browser.version}"
        for name in _views(pipelines, runs, 0):
            samples, cpu = [], []
            for sample in range(1 + bench.options.samples):
                await until_idle(server, 0.5)
                view, before = _views(pipelines, runs, sample)[name], server.process.cpu_seconds()
                samples.append(await _drawn_ms(browser, f"http://127.0.0.1:{server.port}", view))
                cpu.append(1000 * (server.process.cpu_seconds() - before))
            yield figure(f"{name}: drawn, the first time", "ms", samples[:1])
            yield figure(f"{name}: drawn", "ms", samples[1:]).at_most(_BAR_MS)
            yield figure(f"{name}: CPU of the server", "ms", cpu[1:])
