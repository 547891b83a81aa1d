import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Report that one core is running. */
public class Produce {
    private static final int SCHEMA_ID = 101; // pipeline.v1.avsc

    public static void main(String[] args) throws Exception {
        if (args.length != 4) {
            System.err.println("arguments: BROKERS SCHEMA_FILE TOPIC CORE");
            System.exit(2);
        }
        Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
        Schema schema = new Schema.Parser().parse(new File(args[1]));
        List<String> types = List.of("Admitted", "Ready");
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer())) {
            for (int sequence = 0; sequence < types.size(); sequence++) {
                GenericRecord event = new GenericRecordBuilder(schema)
                        .set("time", ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now()))
                        .set("sequence", (long) sequence)
                        .set("type", types.get(sequence))
                        .set("source", "java")
                        .set("engine", "edge")
                        .set("group", "logs")
                        .set("pipeline", "main")
                        .set("core", Integer.parseInt(args[3]))
                        .build();
                producer.send(new ProducerRecord<>(args[2], "pipeline.edge.logs.main", framed(event))).get();
            }
        }
    }

    private static byte[] framed(GenericRecord event) throws IOException {
        var value = new ByteArrayOutputStream();
        value.write(ByteBuffer.allocate(5).put((byte) 0).putInt(SCHEMA_ID).array());
        var encoder = EncoderFactory.get().directBinaryEncoder(value, null);
        new GenericDatumWriter<GenericRecord>(event.getSchema()).write(event, encoder);
        return value.toByteArray();
    }
}
