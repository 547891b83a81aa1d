import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;

/** Reads Confluent-framed Avro: a zero, the schema's id in four bytes, and the whole record. */
final class Decoder {
    private static final int FRAMING_BYTES = 5;
    private final Map<Integer, GenericDatumReader<GenericRecord>> readers = new HashMap<>();

    /** Each schema is given as ID=FILE. */
    Decoder(List<String> schemas) throws IOException {
        for (String schema : schemas) {
            String[] parts = schema.split("=", 2);
            Schema parsed = new Schema.Parser().parse(new File(parts[1]));
            readers.put(Integer.valueOf(parts[0]), new GenericDatumReader<>(parsed));
        }
    }

    Event decode(byte[] value) {
        var body = DecoderFactory.get().binaryDecoder(value, FRAMING_BYTES, value.length - FRAMING_BYTES, null);
        try {
            return event(readers.get(ByteBuffer.wrap(value).getInt(1)).read(null, body));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Event event(GenericRecord record) {
        long time = (long) record.get("time");
        String type = text(record, "type");
        return switch (record.getSchema().getName()) {
            case "PipelineEvent" -> new Event(time, type, text(record, "core"), "", time);
            case "PluginEvent" -> new Event(time, type, text(record, "run"), "", time);
            case "EmulatorEvent" -> new Event(time, type, text(record, "run_id"), text(record, "phase"), time);
            case "KubernetesEvent" ->
                type.equals("PodObserved") ? snapshot(time, type, record) : new Event(time, type, "", "", time);
            default -> throw new IllegalArgumentException("no rules for " + record.getSchema().getName());
        };
    }

    /** The workload's pods have one container, which never restarts. */
    private static Event snapshot(long time, String type, GenericRecord pod) {
        var container = (GenericRecord) ((List<?>) pod.get("containers")).get(0);
        var attempt = (GenericRecord) container.get("current");
        return switch (text(pod, "phase")) {
            case "Succeeded" -> new Event(time, type, "", "completed", nanos(attempt, "finished"));
            case "Failed" -> new Event(time, type, "", "failed", nanos(attempt, "finished"));
            case "Running" -> new Event(time, type, "", "running", nanos(attempt, "started"));
            default -> text(pod, "started").isEmpty()
                    ? new Event(time, type, "", "scheduled", nanos(pod, "created"))
                    : new Event(time, type, "", "initializing", nanos(pod, "started"));
        };
    }

    private static String text(GenericRecord record, String field) {
        return record.get(field).toString();
    }

    private static long nanos(GenericRecord record, String field) {
        return ChronoUnit.NANOS.between(Instant.EPOCH, Instant.parse(text(record, field)));
    }
}
