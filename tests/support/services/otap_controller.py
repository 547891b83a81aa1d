"""Rollouts on the stand-in engine, in the order of steps that the real controller takes.

Each is a generator that yields wherever the status may be read.
"""


class Controller:
    """Of the pipeline `g:p`, which starts on `cores`. A rollout fails on the core `failing`, and is rolled back."""

    def __init__(self, engine, *cores, late_drains=False):
        self.engine, self.cores, self.generations = engine, set(cores), 0
        self.late_drains = late_drains  # whether the last Drained of a rollout comes after the pruning
        engine.uncommitted_cores = set(range(8)) - self.cores
        for event in ("Admitted", "Ready"):
            for core in cores:
                engine.emit(event, core=core)

    def _launch(self, core, generation, fails=False):
        self.engine.instances.pop(("g:p", core, generation), None)
        for event in ("Admitted", "RuntimeError" if fails else "Ready"):
            self.engine.emit(event, core=core, generation=generation)
            yield

    def _drain(self, core, generation, why):
        self._drained = core, generation
        for event in ("ShutdownRequested", "Drained"):
            self.engine.emit(event, core=core, generation=generation, why=why)
            yield

    def _serve(self, core, generation):
        self.engine.serving_generations[core] = generation
        self.engine.uncommitted_cores.discard(core)

    def _finish(self, cores, generation, state):
        engine, self.cores = self.engine, set(cores)
        engine.active_generation, engine.serving_generations = generation, {}
        engine.uncommitted_cores = set(range(8)) - self.cores
        engine.instances = {
            key: each for key, each in engine.instances.items() if key[1] in cores and key[2] == generation
        }
        if self.late_drains and self._drained:
            engine.emit("Drained", core=self._drained[0], generation=self._drained[1])
        engine.end_rollout(state, **({"failureReason": "it did not build"} if state == "failed" else {}))
        yield

    def resize(self, *cores, failing=None):
        generation, self._drained, added = self.engine.active_generation, None, []
        self.engine.begin_rollout(generation)
        for core in sorted(set(cores) - self.cores):
            yield from self._launch(core, generation, core == failing)
            if core == failing:
                for each in added:
                    yield from self._drain(each, generation, "rollback cleanup")
                yield from self._finish(self.cores, generation, "failed")
                return
            added.append(core)
        for core in sorted(self.cores - set(cores)):
            yield from self._drain(core, generation, "resize rollout drain")
        yield from self._finish(cores, generation, "succeeded")

    def replace(self, *cores, failing=None):
        self.generations += 1
        old, new, self._drained, done = self.engine.active_generation, self.generations, None, []
        self.engine.begin_rollout(new)
        for core in sorted(cores, key=lambda core: (core in self.cores, core)):
            yield from self._launch(core, new, core == failing)
            if core == failing:
                yield from self._roll_back(done, old, new)
                return
            if core in self.cores:
                yield from self._drain(core, old, "rolling cutover drain")
            self._serve(core, new)
            done.append(core)
        for core in sorted(self.cores - set(cores)):
            yield from self._drain(core, old, "resource policy rollout drain")
        yield from self._finish(cores, new, "succeeded")

    def _roll_back(self, done, old, new):
        for core in reversed(done):
            if core in self.cores:
                yield from self._launch(core, old)
                yield from self._drain(core, new, "rollback drain")
                self._serve(core, old)
            else:
                yield from self._drain(core, new, "rollback cleanup")
                self.engine.uncommitted_cores.add(core)
        yield from self._finish(self.cores, old, "failed")
