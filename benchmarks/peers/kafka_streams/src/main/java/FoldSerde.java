import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serializer;

/** A plain binary form, since the table reads and writes a whole fold for every event. */
final class FoldSerde implements Serde<Fold> {
    private static final int MAX_BYTES = 1 << 16;

    @Override
    public Serializer<Fold> serializer() {
        var buffers = ThreadLocal.withInitial(() -> ByteBuffer.allocate(MAX_BYTES));
        return (topic, fold) -> {
            ByteBuffer out = buffers.get().clear().putLong(fold.events).putLong(fold.settledUntil);
            write(out, fold.settled);
            write(out, fold.current);
            out.putInt(fold.tail.size());
            for (Event event : fold.tail) {
                write(out.putLong(event.time()), event.type(), event.subject(), event.phase()).putLong(event.since());
            }
            return Arrays.copyOf(out.array(), out.position());
        };
    }

    @Override
    public Deserializer<Fold> deserializer() {
        return (topic, bytes) -> {
            var in = ByteBuffer.wrap(bytes);
            var fold = new Fold();
            fold.events = in.getLong();
            fold.settledUntil = in.getLong();
            read(in, fold.settled);
            read(in, fold.current);
            for (int left = in.getInt(); left > 0; left--) {
                fold.tail.add(new Event(in.getLong(), text(in), text(in), text(in), in.getLong()));
            }
            return fold;
        };
    }

    private static void write(ByteBuffer out, State state) {
        out.putInt(state.entities.size());
        state.entities.forEach((name, each) -> write(out, name, each.kind(), each.state()).putLong(each.since()));
        out.putInt(state.forgotten.size());
        state.forgotten.forEach(name -> write(out, name));
    }

    private static void read(ByteBuffer in, State state) {
        for (int left = in.getInt(); left > 0; left--) {
            state.entities.put(text(in), new State.Entity(text(in), text(in), in.getLong()));
        }
        for (int left = in.getInt(); left > 0; left--) {
            state.forgotten.add(text(in));
        }
    }

    private static ByteBuffer write(ByteBuffer out, String... texts) {
        for (String text : texts) {
            byte[] bytes = text.getBytes(UTF_8);
            out.putShort((short) bytes.length).put(bytes);
        }
        return out;
    }

    private static String text(ByteBuffer in) {
        int length = in.getShort(), start = in.position();
        in.position(start + length);
        return new String(in.array(), start, length, UTF_8);
    }
}
