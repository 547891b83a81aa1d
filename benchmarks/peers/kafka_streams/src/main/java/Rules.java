import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;

/** The rules of lifecycles/, as far as the workload's events reach them. */
final class Rules {
    private static final String ITSELF = ""; // the name of the entity that a stream is named for

    private static final Map<String, Map<String, String>> CORE_MOVES = Map.of(
            "Pending", Map.of("Admitted", "Starting"),
            "Starting", Map.of("Ready", "Running"),
            "Running", Map.of("UpdateAdmitted", "Updating", "ShutdownRequested", "Draining", "Drained", "Stopped"),
            "Updating", Map.of("UpdateApplied", "Running"),
            "Draining", Map.of("Drained", "Stopped"),
            "Stopped", Map.of("StartRequested", "Pending"));

    private static final String RUN = "plugin_run";
    private static final List<String> OPEN = List.of("queued", "selected", "scheduled", "initializing", "running");
    private static final List<String> ENDED = List.of("completed", "failed");
    private static final int KEPT_ENDED_RUNS = 2, KEPT_UNKNOWN_RUNS = 8, KEPT_KEYS = 32;

    static BiConsumer<State, Event> of(String stream) {
        return switch (stream.substring(0, stream.indexOf('.'))) {
            case "pipeline" -> Rules::pipeline;
            case "plugin" -> Rules::plugin;
            case "pod" -> Rules::pod;
            case "workflow" -> Rules::workflow;
            default -> throw new IllegalArgumentException("no rules for " + stream);
        };
    }

    private static void pipeline(State state, Event event) {
        String core = event.subject(), phase = state.of(core).isEmpty() ? "Pending" : state.of(core);
        state.move("core", core, CORE_MOVES.get(phase).getOrDefault(event.type(), phase), event.time());
        var phases = new HashSet<String>();
        for (var entity : state.entities.values()) {
            if (entity.kind().equals("core")) {
                phases.add(entity.state());
            }
        }
        state.move("pipeline", ITSELF, aggregate(phases), event.time());
    }

    private static String aggregate(Set<String> phases) {
        if (phases.contains("Updating")) {
            return "Updating";
        }
        if (phases.contains("Draining")) {
            return "Draining";
        }
        if (phases.contains("Running")) {
            return phases.size() == 1 ? "RunningAll" : "RunningDegraded";
        }
        return phases.contains("Pending") || phases.contains("Starting") ? "Starting" : "StoppedAll";
    }

    private static void plugin(State state, Event event) {
        String run = event.subject(), was = state.of(run), next = event.type();
        if (next.equals("event") || ENDED.contains(was) || state.forgotten.contains(run)) {
            return;
        }
        if (was.isEmpty() && OPEN.contains(next)) {
            state.named(RUN, OPEN).forEach(older -> state.move(RUN, older, "unknown", event.time()));
        }
        if (ENDED.contains(next) || (!was.equals("unknown") && OPEN.indexOf(next) > OPEN.indexOf(was))) {
            state.move(RUN, run, next, event.time());
        }
        forgetRuns(state, ENDED, KEPT_ENDED_RUNS);
        forgetRuns(state, List.of("unknown"), KEPT_UNKNOWN_RUNS);
        List<String> open = state.named(RUN, OPEN);
        state.move("plugin", ITSELF, open.isEmpty() ? "inactive" : state.of(open.get(0)), event.time());
    }

    private static void forgetRuns(State state, List<String> states, int kept) {
        List<String> runs = state.named(RUN, states);
        if (runs.size() > kept) {
            state.entities.remove(runs.get(0));
            state.forgotten.add(runs.get(0));
        }
        if (state.forgotten.size() > KEPT_KEYS) {
            state.forgotten.remove(0);
        }
    }

    private static void pod(State state, Event event) {
        if (event.type().equals("PodObserved")) {
            state.move("pod", ITSELF, event.phase(), event.since());
        }
    }

    /** The workload's runs have one emulator, whose stopping is their one cleanup step. */
    private static void workflow(State state, Event event) {
        String run = event.subject(), emulator = run + "/emulator", cleanup = run + "/cleanup";
        long time = event.time();
        if (state.of(run).isEmpty()) {
            state.move("emulator_run", run, "running", time);
        }
        switch (event.type()) {
            case "run.phase_changed" -> state.move("emulator_run", run, event.phase(), time);
            case "avd.boot_started" -> state.move("emulator", emulator, "booting", time);
            case "avd.ready" -> state.move("emulator", emulator, "ready", time);
            case "avd.stopping" -> {
                state.move("emulator", emulator, "stopping", time);
                state.move("cleanup", cleanup, "running", time);
            }
            case "avd.deleted" -> {
                state.move("emulator", emulator, "deleted", time);
                state.move("cleanup", cleanup, "succeeded", time);
            }
            case "run.closed" -> {
                state.move("emulator_run", run, "closed", time);
                if (state.of(cleanup).equals("running")) {
                    state.move("cleanup", cleanup, "failed", time);
                }
            }
            default -> {}
        }
    }
}
