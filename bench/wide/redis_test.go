package wide

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullredis"
	"github.com/watertight-go/hull/internal/testutil/redistest"
)

func BenchmarkRedis(b *testing.B) {
	address := redistest.Start(b, "").Address
	bare, hooked := redis.NewClient(&redis.Options{Addr: address}), redis.NewClient(&redis.Options{Addr: address})
	defer func() { fixture.Check(errors.Join(bare.Close(), hooked.Close())) }()
	fixture.Check(hullredis.AddHook(newCompartments(b, 1, hull.Config{})[0], hooked))
	fixture.Check(bare.Set(b.Context(), "key", "value", 0).Err())
	runParallel(b, "bare", 8, func() error { return bare.Get(b.Context(), "key").Err() })
	runParallel(b, "hull", 8, func() error { return hooked.Get(b.Context(), "key").Err() })
	runParallel(b, "pipeline-1000/bare", 1, func() error { return sendPipeline(b.Context(), bare, 1000) })
	runParallel(b, "pipeline-1000/hull", 1, func() error { return sendPipeline(b.Context(), hooked, 1000) })
}

func sendPipeline(ctx context.Context, client *redis.Client, commandCount int) error {
	pipeline := client.Pipeline()
	for range commandCount {
		pipeline.Get(ctx, "key")
	}
	return discardResult(pipeline.Exec(ctx))
}

// BenchmarkRedisTimeout measures how long a command with a 100 ms timeout takes on a paused server.
func BenchmarkRedisTimeout(b *testing.B) {
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(b, "").Address})
	defer func() { fixture.Check(client.Close()) }()
	fixture.Check(client.ClientPause(b.Context(), time.Hour).Err())
	fixture.Check(hullredis.AddHook(newCompartments(b, 1, hull.Config{Timeout: 100 * time.Millisecond, Breaker: hull.Breaker{Off: true}})[0], client))
	for b.Loop() {
		if err := client.Get(b.Context(), "key").Err(); !errors.Is(err, context.DeadlineExceeded) {
			b.Fatalf("error = %v, expected a timeout", err)
		}
	}
}
