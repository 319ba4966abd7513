package wide

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullnats"
	"github.com/watertight-go/hull/hullqueue"
)

// BenchmarkNATS measures the time to drain a backlog.
func BenchmarkNATS(b *testing.B) {
	broker := fixture.Must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: b.TempDir(), NoSigs: true}))
	broker.Start()
	defer broker.Shutdown()
	broker.ReadyForConnections(10 * time.Second)
	conn := fixture.Must(nats.Connect(broker.ClientURL()))
	defer conn.Close()
	js := fixture.Must(jetstream.New(conn))
	run := func(name string, consume func(context.Context, jetstream.Consumer, func())) {
		b.Run(name, func(b *testing.B) {
			stream := fixture.Must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "jobs", Storage: jetstream.MemoryStorage}))
			defer func() { fixture.Check(js.DeleteStream(b.Context(), "jobs")) }()
			var backlog, consuming sync.WaitGroup
			for range b.N {
				backlog.Add(1)
				fixture.Must(js.Publish(b.Context(), "jobs", nil))
			}
			consumer := fixture.Must(stream.CreateConsumer(b.Context(), jetstream.ConsumerConfig{}))
			ctx, stop := context.WithCancel(b.Context())
			b.ResetTimer()
			consuming.Go(func() { consume(ctx, consumer, backlog.Done) })
			backlog.Wait()
			b.StopTimer()
			stop()
			consuming.Wait()
		})
	}
	run("bare", func(ctx context.Context, consumer jetstream.Consumer, done func()) {
		defer fixture.Must(consumer.Consume(func(msg jetstream.Msg) { done(); fixture.Check(msg.Ack()) })).Stop()
		<-ctx.Done()
	})
	runHull := func(name string, config hull.Config) {
		run(name, func(ctx context.Context, consumer jetstream.Consumer, done func()) {
			handle := func(context.Context, jetstream.Msg) error { done(); return nil }
			fixture.Check(hullnats.Consume(ctx, newCompartments(b, 1, config)[0], consumer, hullnats.Config{Handle: handle}))
		})
	}
	runHull("hull", hull.Config{})
	runHull("limit-8", hull.Config{Bulkhead: hull.Bulkhead{Limit: 8}})
	runHull("limit-64", hull.Config{Bulkhead: hull.Bulkhead{Limit: 64}})
}

func BenchmarkQueue(b *testing.B) {
	done := make(chan struct{}, 64)
	handle := func(context.Context, int) error { done <- struct{}{}; return nil }
	messages := make(chan int, 64)
	defer close(messages)
	go func() {
		for m := range messages {
			_ = handle(context.Background(), m)
		}
	}()
	runParallel(b, "channel", 8, func() error { messages <- 1; <-done; return nil })
	runHull := func(name string, config hull.Config) {
		q := fixture.Must(hullqueue.New(newCompartments(b, 1, config)[0], hullqueue.Config[int]{Handle: handle, OnFailure: func(_ int, err error) { b.Error(err) }}))
		defer q.Shutdown(context.Background()) //nolint:errcheck // the queue is empty
		runParallel(b, name, 8, func() error { defer func() { <-done }(); return q.Submit(1) })
	}
	runHull("hull", hull.Config{})
	runHull("limit-1", hull.Config{Bulkhead: hull.Bulkhead{Limit: 1}})
}
