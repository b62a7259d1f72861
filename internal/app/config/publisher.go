package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Publisher says how readings are written to Kafka.
type Publisher struct {
	MaxBufferedBytes Size          `key:"max_buffered_bytes" default:"32MiB" doc:"Memory for readings that wait for Kafka. Past it, requests are refused; those that carry the heaviest devices are refused at half of it."`
	MaxRecordBytes   Size          `key:"max_record_bytes" default:"1MB" doc:"Largest reading, as a record. Keep it 1KiB below the topic's max.message.bytes."`
	Timeout          time.Duration `key:"timeout" default:"10s" doc:"How long to wait for Kafka before answering that the outcome is unknown."`
	Compression      string        `key:"compression" default:"snappy" doc:"One of none, snappy, lz4, zstd and gzip."`
}

// Codec returns the compression, if the setting names one.
func (p Publisher) Codec() (codec kgo.CompressionCodec, ok bool) {
	codec, ok = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(),
		"zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(),
	}[p.Compression]
	return codec, ok
}

// Validate implements the check that follows loading.
func (p Publisher) Validate() error {
	switch _, known := p.Codec(); {
	case p.MaxBufferedBytes < 1:
		return errors.New("max_buffered_bytes: must be above 0")
	case p.MaxRecordBytes < 4<<10 || p.MaxRecordBytes > 64<<20:
		return errors.New("max_record_bytes: must be from 4KiB to 64MiB")
	case p.Timeout <= 0:
		return errors.New("timeout: must be above 0")
	case !known:
		return fmt.Errorf("compression: %q is not none, snappy, lz4, zstd or gzip", p.Compression)
	}
	return nil
}
