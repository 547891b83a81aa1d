// Report that one core is running. Usage: go run . BROKERS SCHEMA_FILE TOPIC CORE
package main

import (
	"context"
	"encoding/binary"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/segmentio/kafka-go"
)

const schemaID = 101 // pipeline.v1.avsc

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: go run . BROKERS SCHEMA_FILE TOPIC CORE")
	}
	brokers, schemaFile, topic, core := os.Args[1], os.Args[2], os.Args[3], must(strconv.Atoi(os.Args[4]))
	codec := must(goavro.NewCodec(string(must(os.ReadFile(schemaFile)))))

	var messages []kafka.Message
	for sequence, eventType := range []string{"Admitted", "Ready"} {
		prefix := binary.BigEndian.AppendUint32([]byte{0}, schemaID)
		value := must(codec.BinaryFromNative(prefix, map[string]any{
			"time": time.Now().UnixNano(), "sequence": sequence, "type": eventType, "source": "go",
			"engine": "edge", "group": "logs", "pipeline": "main", "core": goavro.Union("int", core),
		}))
		messages = append(messages, kafka.Message{Key: []byte("pipeline.edge.logs.main"), Value: value})
	}

	// The default balancer ignores the key. That works, but kafka.Murmur2Balancer would save the worker a write.
	writer := kafka.Writer{Addr: kafka.TCP(strings.Split(brokers, ",")...), Topic: topic, RequiredAcks: kafka.RequireAll}
	defer writer.Close()
	if err := writer.WriteMessages(context.Background(), messages...); err != nil {
		log.Fatal(err)
	}
}
