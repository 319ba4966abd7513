package hullqueue_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullqueue"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestBlockedHandlerDoesNotDelayLaterMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, c := startQueue(t, newLimitConfig(4), config{Handle: func(ctx context.Context, m int) error {
			if m%100 == 0 {
				return newSleepingHandler(time.Second)(ctx, m)
			}
			return nil
		}}, 300)
		synctest.Wait()
		expect.Equal(t, "succeeded", c.Stats().Succeeded, 297)
		expect.Equal(t, "time to drain", drain(t, q), time.Second)
	})
}

func TestMessagesStartInOrderWhileTheQueueGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled []int
		q, _ := startQueue(t, newLimitConfig(1), config{Handle: func(_ context.Context, m int) error {
			handled = append(handled, m)
			time.Sleep(3 * time.Millisecond)
			return nil
		}}, 0)
		for m := range 500 {
			expect.NoError(t, q.Submit(m))
			time.Sleep(time.Millisecond)
		}
		drain(t, q)
		expect.Equal(t, "messages handled", len(slices.Compact(handled)), 500)
		expect.Equal(t, "in order", slices.IsSorted(handled), true)
	})
}

func TestGoexitDoesNotStopTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failureCount := 0
		q, _ := startQueue(t, newLimitConfig(1), config{
			Handle:    func(context.Context, int) error { runtime.Goexit(); return nil },
			OnFailure: func(int, error) { failureCount++ },
		}, 3)
		expect.Equal(t, "time to drain", drain(t, q), 0)
		expect.Equal(t, "failures", failureCount, 3)
	})
}

func TestAbandonedAttemptKeepsItsMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sum, failureCount atomic.Int64
		policy := hull.Config{Timeout: time.Second, Bulkhead: hull.Bulkhead{Limit: 2}, Breaker: hull.Breaker{Off: true}}
		q, _ := startQueue(t, policy, config{
			Handle:    func(_ context.Context, m int) error { time.Sleep(2 * time.Second); sum.Add(1 << m); return nil },
			OnFailure: func(int, error) { failureCount.Add(1) },
			Options:   []hull.Option{hull.WalkAway()},
		}, 6)
		drain(t, q)
		time.Sleep(2 * time.Second)
		expect.Equal(t, "bit set of the handled messages", sum.Load(), 1<<6-1)
		expect.Equal(t, "failures", failureCount.Load(), 6)
	})
}

func TestEveryMessageEndsOnceWhenShutdownRacesWithSubmit(t *testing.T) {
	const submitterCount, messagesPerSubmitter = 4, 200
	for round := range 200 {
		var accepted, handled, ended [submitterCount * messagesPerSubmitter]atomic.Int32
		var activeCount, endedCount atomic.Int32
		limit := 1 + round%5
		ctx, cancel := context.WithCancel(t.Context())
		q, _ := startQueue(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: limit}, Breaker: hull.Breaker{Off: true}}, config{
			Handle: func(_ context.Context, m int) error {
				handled[m].Add(1)
				expect.Between(t, "concurrent handlers", int(activeCount.Add(1)), 1, limit)
				defer activeCount.Add(-1)
				runtime.Gosched()
				return errDown
			},
			OnFailure: func(m int, _ error) {
				if ended[m].Add(1); int(endedCount.Add(1)) > round {
					cancel()
				}
			},
		}, 0)
		var submitters sync.WaitGroup
		for first := range submitterCount {
			submitters.Go(func() {
				for m := first; m < len(accepted); m += submitterCount {
					if q.Submit(m) == nil {
						accepted[m].Add(1)
					}
				}
			})
		}
		<-ctx.Done()
		unfinished, _ := q.Shutdown(ctx)
		submitters.Wait()
		drain(t, q)
		for _, m := range slices.Concat(unfinished.Unstarted, unfinished.Interrupted) {
			ended[m].Add(1)
			expect.Equal(t, "handled", handled[m].Load() == 1, slices.Contains(unfinished.Interrupted, m))
		}
		for m := range accepted {
			if ended[m].Load() != accepted[m].Load() {
				t.Fatalf("message %d ended %d times, expected %d", m, ended[m].Load(), accepted[m].Load())
			}
		}
		cancel()
	}
}

func TestEventCallbackMayUseTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q *hullqueue.Queue[int]
		var backlogs []int
		registry, err := hull.NewRegistry(hull.RegistryConfig{OnEvent: func(e hull.Event) {
			if e.Kind == hull.EventBreakerHalfOpen {
				backlogs = append(backlogs, q.Len())
			}
		}})
		expect.NoError(t, err)
		c, err := registry.New("kind", hull.Config{Breaker: hull.Breaker{Window: 4, OpenFor: time.Second}})
		expect.NoError(t, err)
		q, err = hullqueue.New(c, config{Handle: newSleepingHandler(0), OnFailure: func(int, error) {}})
		expect.NoError(t, err)
		for range 4 {
			_, _ = hull.Do(t.Context(), c, func(context.Context) (int, error) { return 0, errDown })
		}
		expect.NoError(t, q.Submit(1))
		drain(t, q)
		expect.Equal(t, "backlog at each event", fmt.Sprint(backlogs), "[1]")
	})
}
