package hullredis_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullredis"
	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/internal/testutil/redistest"
)

type hookFixture struct {
	*hull.Compartment
	client, bare *redis.Client
}

func newHookFixture(t *testing.T, config hull.Config, options redis.Options) hookFixture {
	c, err := hull.New("cache", config)
	expect.NoError(t, err)
	options.Addr = redistest.Start(t, "").Address
	f := hookFixture{c, redis.NewClient(&options), redis.NewClient(&redis.Options{Addr: options.Addr})}
	expect.NoError(t, hullredis.AddHook(c, f.client))
	t.Cleanup(func() {
		expect.Equal(t, "in flight", c.Stats().InFlight, 0)
		_, _ = f.client.Close(), f.bare.Close()
	})
	return f
}

func TestHookKeepsTheResultsOfCommands(t *testing.T) {
	onConnect := func(ctx context.Context, conn *redis.Conn) error { return conn.Ping(ctx).Err() }
	f, ctx := newHookFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: 1}}, redis.Options{OnConnect: onConnect}), t.Context()
	expect.Equal(t, "missing key", f.client.Get(ctx, "a").Err(), error(redis.Nil))
	expect.Equal(t, "calls, without those that set up the connection", f.Stats().Succeeded, 1)
	for _, run := range []func(context.Context, func(redis.Pipeliner) error) ([]redis.Cmder, error){f.client.Pipelined, f.client.TxPipelined} {
		commands, err := run(ctx, func(p redis.Pipeliner) error {
			p.Get(ctx, "missing")
			p.Set(ctx, "a", 1, 0)
			p.Get(ctx, "a")
			return nil
		})
		expect.Equal(t, "error", err, error(redis.Nil))
		expect.Equal(t, "results", fmt.Sprint(commands), "[get missing: redis: nil set a 1: OK get a: 1]")
	}
	err := f.client.Watch(ctx, func(tx *redis.Tx) error {
		expect.NoError(t, f.bare.Incr(ctx, "a").Err())
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "a").Err() })
		return err
	}, "a")
	expect.Equal(t, "conflict", err, error(redis.TxFailedErr))
	expect.Contains(t, fmt.Sprint(f.client.LPop(ctx, "a").Err()), "WRONGTYPE")
	expect.Contains(t, fmt.Sprint(f.client.Eval(ctx, "return {err = 'DECLINED no funds'}", nil).Err()), "DECLINED")
	expect.Contains(t, fmt.Sprint(f.client.Set(ctx, "a", struct{}{}, 0).Err()), "marshal")
	expect.Equal(t, "failed", f.Stats().Failed, 0)
}

// The client has no read timeout and the server pauses for an hour, so only Hull's timeout can end a command.
func TestHookTimeoutEndsACommandOnAnUnresponsiveServer(t *testing.T) {
	for _, maxRetries := range []int{0, -1} {
		f, ctx := newHookFixture(t, hull.Config{Timeout: 100 * time.Millisecond}, redis.Options{ReadTimeout: -1, MaxRetries: maxRetries}), t.Context()
		expect.WaitUntil(t, "a connection is open", func() bool { return f.client.Ping(ctx).Err() == nil })
		expect.NoError(t, f.bare.ClientPause(ctx, time.Hour).Err())
		var callers sync.WaitGroup
		for _, run := range []func() redis.Cmder{
			func() redis.Cmder { return f.client.Incr(ctx, "a") },
			func() redis.Cmder { return f.client.Do(ctx, "blpop", "a", 0.01) },
			func() redis.Cmder {
				commands, _ := f.client.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "a").Err() })
				return commands[0]
			},
		} {
			callers.Go(func() { expect.ErrorIs(t, run().Err(), context.DeadlineExceeded) })
		}
		callers.Wait()
		expect.Equal(t, "retries", f.Stats().Retries, 0)
	}
}

// blockedWriteHook fails a pipeline as go-redis does if the socket's deadline passes during the write.
type blockedWriteHook struct{}

func (blockedWriteHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (blockedWriteHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (blockedWriteHook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		<-ctx.Done()
		for _, command := range commands {
			command.SetErr(os.ErrDeadlineExceeded)
		}
		return os.ErrDeadlineExceeded
	}
}

func TestHookTimeoutIsTheErrorOfEveryCommandOfAPipeline(t *testing.T) {
	f, ctx := newHookFixture(t, hull.Config{Timeout: 10 * time.Millisecond}, redis.Options{}), t.Context()
	f.client.AddHook(blockedWriteHook{})
	commands, _ := f.client.Pipelined(ctx, func(p redis.Pipeliner) error { p.Incr(ctx, "a"); p.Get(ctx, "a"); return nil })
	expect.Equal(t, "commands", len(commands), 2)
	for _, command := range commands {
		expect.ErrorIs(t, command.Err(), context.DeadlineExceeded)
	}
}

func TestHookRefusesEveryCommandOfAPipeline(t *testing.T) {
	f, ctx := newHookFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: 1}}, redis.Options{}), t.Context()
	popped := make(chan error)
	go func() { popped <- f.client.BLPop(ctx, 0, "jobs").Err() }()
	expect.WaitUntil(t, "BLPOP holds the slot", func() bool { return f.Stats().InFlight == 1 })
	commands, err := f.client.Pipelined(ctx, func(p redis.Pipeliner) error { p.Incr(ctx, "a"); p.Get(ctx, "a"); return nil })
	for _, err := range []error{err, commands[0].Err(), commands[1].Err(), f.client.Incr(ctx, "a").Err()} {
		expect.ErrorIs(t, err, hull.ErrRefused)
	}
	subscription := f.client.Subscribe(ctx, "news")
	_, err = subscription.Receive(ctx)
	expect.NoError(t, err)
	expect.NoError(t, subscription.Close())
	expect.Equal(t, "written keys", f.bare.Exists(ctx, "a").Val(), 0)
	expect.NoError(t, f.bare.LPush(ctx, "jobs", 1).Err())
	expect.NoError(t, <-popped)
}

func TestHookLetsABlockingCommandOutlastTheTimeout(t *testing.T) {
	f := newHookFixture(t, hull.Config{Timeout: 900 * time.Millisecond, IdleTimeout: 10 * time.Millisecond}, redis.Options{})
	expect.Equal(t, "error", f.client.BLPop(t.Context(), time.Second, "jobs").Err(), error(redis.Nil))
	expect.Equal(t, "failed", f.Stats().Failed, 0)
}

func TestHookNeverRepeatsAWrite(t *testing.T) {
	f, ctx := newHookFixture(t, hull.Config{}, redis.Options{MaxRetries: -1}), t.Context()
	expect.Contains(t, fmt.Sprint(f.client.Eval(ctx, "redis.call('incr', 'a'); return {err = 'LOADING data'}", nil).Err()), "LOADING")
	expect.Equal(t, "executions", f.bare.Get(ctx, "a").Val(), "1")
	expect.Equal(t, "failed", f.Stats().Failed, 1)
}

func TestHookOnACluster(t *testing.T) {
	c, err := hull.New("cache", hull.Config{Bulkhead: hull.Bulkhead{Limit: 1}})
	expect.NoError(t, err)
	server, ctx := redistest.Start(t, ""), t.Context()
	newClient := func(contextTimeoutEnabled bool) *redis.ClusterClient {
		client := redis.NewClusterClient(&redis.ClusterOptions{ContextTimeoutEnabled: contextTimeoutEnabled, ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: server.Address}}}}, nil
		}})
		t.Cleanup(func() { expect.NoError(t, client.Close()) })
		return client
	}
	expect.Contains(t, fmt.Sprint(hullredis.AddHook(c, newClient(false))), "set ContextTimeoutEnabled")
	client := newClient(true)
	expect.NoError(t, hullredis.AddHook(c, client))
	expect.Equal(t, "missing key", client.Get(ctx, "a").Err(), error(redis.Nil))
	_, err = client.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "a").Err() })
	expect.NoError(t, err)
	expect.Equal(t, "calls", c.Stats().Succeeded, 2)
}
