// Connects as Grafana's ClickHouse plugin does over HTTP, and prints each query's answer as a line of JSON.
//
//	grafana_driver HOST:PORT COMPRESSION QUERY...
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

type answer struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
	Code    int32    `json:"code"`
	Error   string   `json:"error"`
}

var compressions = map[string]clickhouse.CompressionMethod{
	"gzip": clickhouse.CompressionGZIP, "none": clickhouse.CompressionNone, "lz4": clickhouse.CompressionLZ4,
	"zstd": clickhouse.CompressionZSTD, "deflate": clickhouse.CompressionDeflate, "br": clickhouse.CompressionBrotli,
}

func ask(db *sql.DB, query string, into *answer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var parameters []any
	if strings.Contains(query, "{node:") {
		parameters = append(parameters, clickhouse.Named("node", "N1"))
	}
	rows, err := db.QueryContext(ctx, query, parameters...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if into.Columns, err = rows.Columns(); err != nil {
		return err
	}
	for rows.Next() {
		row, cells := make([]any, len(into.Columns)), make([]any, len(into.Columns))
		for i := range row {
			cells[i] = &row[i]
		}
		if err := rows.Scan(cells...); err != nil {
			return err
		}
		into.Rows = append(into.Rows, row)
	}
	return rows.Err()
}

func main() {
	db := clickhouse.OpenDB(&clickhouse.Options{
		Addr:        []string{os.Args[1]},
		Protocol:    clickhouse.HTTP,
		Auth:        clickhouse.Auth{Username: "default"},
		Compression: &clickhouse.Compression{Method: compressions[os.Args[2]]},
		Settings:    clickhouse.Settings{"max_execution_time": 60, "limit": 1000000},
	})
	if err := db.Ping(); err != nil {
		log.Fatal(err)
	}
	for _, query := range os.Args[3:] {
		result := answer{Rows: [][]any{}}
		if err := ask(db, query, &result); err != nil {
			result.Error = err.Error()
			var exception *clickhouse.Exception
			if errors.As(err, &exception) {
				result.Code = exception.Code
			}
		}
		if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
			log.Fatal(err)
		}
	}
}
