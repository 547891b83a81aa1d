import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;

/** A stream's state, with its newest events and the state before them, from which a late one is folded again. */
final class Fold {
    private static final int TAIL = 16; // the launcher's check has the same number

    long events;
    long settledUntil;
    State settled = new State();
    State current = new State();
    final List<Event> tail = new ArrayList<>();

    /** Skips a repeat, and an event from before the tail. No two of the workload's events share a time. */
    Fold add(BiConsumer<State, Event> rules, Event event) {
        if (event.time() <= settledUntil || tail.contains(event)) {
            return this;
        }
        int place = tail.size();
        while (place > 0 && tail.get(place - 1).time() > event.time()) {
            place--;
        }
        tail.add(place, event);
        events++;
        if (place == tail.size() - 1) {
            rules.accept(current, event);
        } else {
            current = settled.copy();
            tail.forEach(each -> rules.accept(current, each));
        }
        if (tail.size() > TAIL) {
            Event oldest = tail.remove(0);
            rules.accept(settled, oldest);
            settledUntil = oldest.time();
        }
        return this;
    }
}
