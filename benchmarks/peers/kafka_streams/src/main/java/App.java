import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

/** Fold each stream into a RocksDB table: BROKER TOPIC,... GROUP FOLDER WARM_UP_MESSAGES SCHEMA_ID=FILE... */
public record App(String broker, List<String> topics, Path folder, Decoder decoder) {
    private static final String STORE = "folds";

    public static void main(String[] args) throws Exception {
        var decoder = new Decoder(List.of(args).subList(5, args.length));
        var app = new App(args[0], List.of(args[1].split(",")), Path.of(args[3]), decoder);

        // The JIT compiles the hot code under another group, whose offsets and state are not measured.
        var warm = new CountDownLatch(Integer.parseInt(args[4]));
        try (var rehearsal = app.start(args[2] + "-warm-up", warm::countDown)) {
            warm.await();
        }

        var streams = app.start(args[2], () -> {});
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                app.report(streams);
            } finally {
                streams.close(Duration.ofSeconds(20)); // Without a limit it waits minutes for a broker that is gone.
            }
        }));
    }

    private KafkaStreams start(String group, Runnable onMessage) {
        var builder = new StreamsBuilder();
        builder.stream(topics, Consumed.with(Serdes.String(), Serdes.ByteArray()))
                .mapValues(decoder::decode)
                .peek((stream, event) -> onMessage.run())
                .groupByKey()
                .aggregate(
                        Fold::new,
                        (stream, event, fold) -> fold.add(Rules.of(stream), event),
                        Materialized.<String, Fold>as(Stores.persistentKeyValueStore(STORE))
                                .withKeySerde(Serdes.String())
                                .withValueSerde(new FoldSerde()));

        var config = new Properties();
        config.put(StreamsConfig.APPLICATION_ID_CONFIG, group);
        config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, broker);
        config.put(StreamsConfig.STATE_DIR_CONFIG, folder.resolve("state").toString());
        // The clock reads committed offsets, and the default of 30 s would leave it too few.
        config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 500);
        // The broker syncs every batch, so batches of the default 16 KiB would measure the disk.
        config.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 512 << 10);
        config.put(StreamsConfig.producerPrefix(ProducerConfig.COMPRESSION_TYPE_CONFIG), "lz4");

        var streams = new KafkaStreams(builder.build(), config);
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
        return streams;
    }

    /** A line for each stream's number of events, and one for each of its entities. */
    private void report(KafkaStreams streams) {
        var table = StoreQueryParameters.fromNameAndType(STORE, QueryableStoreTypes.<String, Fold>keyValueStore());
        try (var rows = streams.store(table).all();
                var out = new PrintWriter(Files.newBufferedWriter(folder.resolve("report")))) {
            rows.forEachRemaining(row -> {
                out.println(row.key + " events " + row.value.events);
                for (var entity : row.value.current.entities.values()) {
                    out.println(row.key + " " + entity.kind() + " " + entity.state() + " " + entity.since());
                }
            });
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
