package hull_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

// callPlan is one random call: its options, its caller, and how each attempt goes.
type callPlan struct {
	startAt, deadline, cancelAt time.Duration
	options                     []hull.Option
	priority                    hull.Priority
	tenant                      string
	fallback                    bool
	attempts                    []attemptPlan
}

type attemptPlan struct {
	latency                                               time.Duration
	fails, ignoresContext, callsHold, isBadResult, panics bool
}

func generateMillis(upTo int) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.IntRange(0, upTo), func(n int) time.Duration { return time.Duration(n) * ms })
}

var attemptPlans = rapid.Custom(func(t *rapid.T) attemptPlan {
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	return attemptPlan{generateMillis(12).Draw(t, "takes"), flag("fails"), flag("stubborn"), flag("holds"), flag("bad"),
		rapid.IntRange(0, 19).Draw(t, "panics") == 19}
})

var callPlans = rapid.Custom(func(t *rapid.T) callPlan {
	options := rapid.SampledFrom([]hull.Option{hull.Idempotent(), hull.Hedged(), hull.WalkAway(), hull.Ingress(), hull.Within(15 * ms)})
	return callPlan{
		startAt:  generateMillis(40).Draw(t, "startAt"),
		deadline: 60*ms - generateMillis(60).Draw(t, "deadline"),
		cancelAt: 60*ms - generateMillis(60).Draw(t, "cancelAt"),
		options:  rapid.SliceOfN(options, 0, 4).Draw(t, "options"),
		priority: hull.Priority(rapid.IntRange(-1, 1).Draw(t, "priority")),
		tenant:   rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "tenant"),
		fallback: rapid.Bool().Draw(t, "fallback"),
		attempts: rapid.SliceOfN(attemptPlans, 6, 6).Draw(t, "attempts"),
	}
})

// trackedResult is a result that must be disposed of exactly once.
type trackedResult struct {
	isBadResult bool
	release     func()
	disposed    atomic.Int32
}

func (a *trackedResult) dispose() {
	if a != nil {
		a.disposed.Add(1)
		a.release()
	}
}

// callRecorder runs plans against a compartment and keeps what they did.
type callRecorder struct {
	working concurrencyGauge
	mu      sync.Mutex
	results []*trackedResult
}

func (l *callRecorder) attempt(ctx context.Context, p attemptPlan) (*trackedResult, error) {
	exit := sync.OnceFunc(l.working.enter())
	a := &trackedResult{isBadResult: p.isBadResult, release: func() {}}
	var err error
	if p.ignoresContext {
		time.Sleep(p.latency)
	} else {
		_, err = succeedAfter(p.latency)(ctx)
	}
	permit, held := hull.PermitFrom(ctx), false
	switch {
	case p.panics:
		exit()
		panic(errDown)
	case p.fails:
		err = errDown
	case err == nil && p.callsHold && permit.Hold(nil):
		a.release = func() { exit(); permit.Release(nil) }
		held = true
	}
	if !held {
		exit()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.results = append(l.results, a)
	return a, err
}

func (l *callRecorder) runCall(t *testing.T, c *hull.Compartment, p callPlan) {
	time.Sleep(p.startAt)
	ctx, cancel := context.WithTimeout(hull.WithTenant(hull.WithPriority(t.Context(), p.priority), p.tenant), p.deadline)
	defer cancel()
	time.AfterFunc(p.cancelAt, cancel)
	var attemptCount atomic.Int32
	call := hull.Call[*trackedResult]{
		Attempt: func(ctx context.Context) (*trackedResult, error) {
			return l.attempt(ctx, p.attempts[attemptCount.Add(1)-1])
		},
		Classify: func(a *trackedResult, err error) hull.Verdict {
			if err == nil && a.isBadResult {
				err = errDown
			}
			return hull.Classify(err)
		},
		Discard: (*trackedResult).dispose,
	}
	info := &spi.CallInfo{BufferResult: spi.BufferFunc[*trackedResult](func(a *trackedResult, _ time.Duration) *trackedResult { a.release(); return a })}
	if p.fallback {
		call.Fallback = func(context.Context, error) (*trackedResult, error) { return nil, nil }
	}
	defer func() {
		if value := recover(); value != nil {
			expect.Equal(t, "panic", value, any(errDown))
		}
	}()
	a, err := call.Do(ctx, c, append(slices.Clip(p.options), adapter.WithInfo(info))...)
	if errors.Is(err, hull.ErrRefused) && attemptCount.Load() > 0 {
		t.Errorf("refused with %v after the function ran", err)
	}
	time.Sleep(3 * ms)
	a.dispose()
}

func TestInvariantsHoldForRandomCalls(t *testing.T) {
	t.Run("idle", func(t *testing.T) { checkInvariants(t, rapid.IntRange(1, 4), 0) })
	t.Run("with stripes", func(t *testing.T) { checkInvariants(t, rapid.IntRange(8, 24), warmUpCallCount) })
}

func checkInvariants(t *testing.T, limits *rapid.Generator[int], earlierCallCount int) {
	rapid.Check(t, func(rt *rapid.T) {
		limit := limits.Draw(rt, "limit")
		config := hull.Config{
			Timeout:  8 * ms,
			Bulkhead: hull.Bulkhead{Limit: limit, Queue: rapid.IntRange(0, 6).Draw(rt, "queue")},
			Breaker:  hull.Breaker{Off: rapid.Bool().Draw(rt, "off"), Window: 6, OpenFor: 5 * ms, Probes: 2},
			Hedge:    hull.Hedge{After: 3 * ms},
			Retry:    hull.Retry{Backoff: 2 * ms},
		}
		calls := rapid.SliceOfN(callPlans, 20, 60).Draw(rt, "calls")
		runWithFixture(t, config, func(t *testing.T, f *fixture) {
			f.repeat(earlierCallCount, succeed)
			expect.Equal(t, "has stripes", f.HasStripes(), earlierCallCount > 0)
			var l callRecorder
			for _, p := range calls {
				f.callers.Go(func() { l.runCall(t, f.Compartment, p) })
			}
			f.callers.Wait()
			time.Sleep(time.Second)

			if peak := l.working.readPeak(); peak > limit {
				t.Errorf("%d calls ran at once under a limit of %d", peak, limit)
			}
			expect.Equal(t, "outcomes", countEndedCalls(f.Stats()), uint64(earlierCallCount+len(calls)))
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, a := range l.results {
				expect.Equal(t, "times a result was returned or discarded", a.disposed.Load(), 1)
			}
			expect.NoError(t, f.do(succeed)) // no probe is leaked either
		})
	})
}
