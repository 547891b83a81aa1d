import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A stream's entities by name, oldest first, and the names of those that it has lately forgotten. */
final class State {
    record Entity(String kind, String state, long since) {}

    final Map<String, Entity> entities = new LinkedHashMap<>();
    final List<String> forgotten = new ArrayList<>();

    /** Empty if there is no such entity. */
    String of(String name) {
        Entity entity = entities.get(name);
        return entity == null ? "" : entity.state();
    }

    /** A move to the present state keeps its time. */
    void move(String kind, String name, String state, long time) {
        if (!of(name).equals(state)) {
            entities.put(name, new Entity(kind, state, time));
        }
    }

    /** The names of the entities of a kind that are in one of these states, oldest first. */
    List<String> named(String kind, List<String> states) {
        var names = new ArrayList<String>();
        entities.forEach((name, entity) -> {
            if (entity.kind().equals(kind) && states.contains(entity.state())) {
                names.add(name);
            }
        });
        return names;
    }

    State copy() {
        var copy = new State();
        copy.entities.putAll(entities);
        copy.forgotten.addAll(forgotten);
        return copy;
    }
}
