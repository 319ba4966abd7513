package hull_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
	"github.com/watertight-go/hull/internal/loadtest/fakeservice"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

// warmUpCallCount successes at one instant open the stripes.
const warmUpCallCount = 128

func (f *fixture) openStripes() {
	f.t.Helper()
	f.repeat(warmUpCallCount, succeed)
	expect.Equal(f.t, "has stripes", f.HasStripes(), true)
}

// respondWithBody is an attempt as an HTTP client makes it. Its caller must release the permit.
func respondWithBody(ctx context.Context) (*hull.Permit, error) {
	permit := hull.PermitFrom(ctx)
	permit.SetHost("host")
	permit.SetVersion("v1")
	spi.PermitOf(permit).PauseTimeout(nil)
	spi.PermitOf(permit).RestartTimeout()
	spi.OnEnd(spi.PermitOf(permit), func(hull.Outcome, time.Duration) {})
	permit.Hold(nil)
	return permit, nil
}

func TestHealthyCallsDoNotWaitForTheCompartmentMutex(t *testing.T) {
	for name, config := range map[string]hull.Config{
		"defaults":                          {},
		"fixed limit and threshold breaker": {Bulkhead: hull.Bulkhead{Limit: 16}, Breaker: hull.Breaker{Window: 10}, Hedge: hull.Hedge{After: ms}},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, config, func(t *testing.T, f *fixture) {
				ctx := hull.WithOperation(hull.WithTenant(t.Context(), "tenant"), "operation")
				withFailover := hull.Call[int]{Attempt: succeed, Failover: func(context.Context, ...hull.Option) (int, error) { return 0, errDown }}
				calls := []func() error{
					func() error { return f.do(succeed) },
					func() error { return f.doWithContext(ctx, succeed, hull.WalkAway()) },
					func() error {
						return f.do(func(ctx context.Context) (int, error) { return 0, f.doWithContext(ctx, succeed) }, hull.Ingress())
					},
					func() error { _, err := withFailover.Do(ctx, f.Compartment, hull.Idempotent()); return err },
					func() error {
						permit, err := hull.Do(ctx, f.Compartment, respondWithBody, hull.Streaming())
						permit.Release(nil)
						return err
					},
					func() error {
						permit, err := f.Acquire(ctx)
						permit.Release(nil)
						return err
					},
				}
				f.openStripes()
				const roundCount = 100
				f.WithMutexHeld(func() {
					for index := range roundCount * len(calls) {
						expect.NoError(t, calls[index%len(calls)]())
					}
				})
				expect.Equal(t, "succeeded", f.Stats().Succeeded, uint64(warmUpCallCount+roundCount*(len(calls)+1)))
			})
		})
	}
}

func TestFixedLimitIsExactWithStripes(t *testing.T) {
	for _, limit := range []int{8, 9, 50} {
		runWithFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: limit}}, func(t *testing.T, f *fixture) {
			f.openStripes()
			errs := f.startCalls(limit+3, succeedAfter(10*ms))
			expect.Equal(t, "in flight", f.Stats().InFlight, limit)
			for range 3 {
				requireRefusal(t, <-errs, hull.ReasonFull)
			}
			for range limit {
				expect.NoError(t, <-errs)
			}
		})
	}
}

func TestFixedLimitHoldsWhileStripesOpenAndCloseInParallel(t *testing.T) {
	const limit, callerCount, callCount = 12, 16, 2000
	runWithFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: limit}}, func(t *testing.T, f *fixture) {
		var working concurrencyGauge
		var stripedCount atomic.Int64
		for caller := range callerCount {
			f.callers.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				for range callCount {
					if f.HasStripes() {
						stripedCount.Add(1)
					}
					_ = f.do(func(context.Context) (int, error) {
						defer working.enter()()
						time.Sleep(time.Duration(random.IntN(2)) * ms)
						return 1, nil
					})
					time.Sleep(time.Duration(random.IntN(3)) * ms)
					expect.Between(t, "in flight", f.readInFlightRarely(random), 0, limit)
				}
			})
		}
		f.callers.Wait()
		expect.Equal(t, "peak", working.readPeak(), limit)
		expect.Between(t, "calls with stripes open", stripedCount.Load(), callerCount*callCount/10, callerCount*callCount-1000)
		expect.Equal(t, "ended calls", countEndedCalls(f.Stats()), callerCount*callCount)
	})
}

// readInFlightRarely mostly returns zero, since frequent snapshots would close the stripes.
func (f *fixture) readInFlightRarely(random *rand.Rand) int {
	if random.IntN(100) > 0 {
		return 0
	}
	return f.Stats().InFlight
}

func TestStripedCallTimesOutOnTime(t *testing.T) {
	runWithFixture(t, hull.Config{Timeout: 7 * ms}, func(t *testing.T, f *fixture) {
		f.openStripes()
		expect.Equal(t, "elapsed", measureTime(func() { expect.ErrorIs(t, f.do(hang), context.DeadlineExceeded) }), 7*ms)
		expect.Equal(t, "timeouts", f.Stats().Timeouts, 1)
	})
}

func TestChangesApplyToTheNextCallWithStripes(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fixture)
		reason hull.Reason
	}{
		"lower limit": {func(f *fixture) { expect.NoError(f.t, f.Update(hull.Config{Bulkhead: hull.Bulkhead{Limit: 2}})) }, hull.ReasonFull},
		"forced open": {func(f *fixture) { f.ForceBreaker(true) }, hull.ReasonBreakerOpen},
		"failures":    {func(f *fixture) { f.repeat(5, fail) }, hull.ReasonBreakerOpen},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Limit: 100}, Breaker: hull.Breaker{Window: 10}}, func(t *testing.T, f *fixture) {
				f.openStripes()
				errs := f.startCalls(2, succeedAfter(5*ms))
				test.change(f)
				requireRefusal(t, f.do(succeed), test.reason)
				expect.NoError(t, errors.Join(<-errs, <-errs))
			})
		})
	}
}

func TestStripedCallsInFlightKeepTheAutomaticBreakerClosed(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		f.openStripes()
		errs := f.startCalls(1, succeedAfter(5*ms))
		f.repeat(200, fail)
		expect.Equal(t, "breaker", f.Stats().Breaker, hull.BreakerClosed)
		expect.NoError(t, <-errs)
	})
}

func TestStripesCloseWhenIdle(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		f.openStripes()
		time.Sleep(100 * ms)
		expect.Equal(t, "has stripes", f.HasStripes(), false)
	})
}

// trace is everything that callers and operators see of a run.
type trace struct {
	results            []string
	counts             hull.Counts
	attemptsByLabel    map[string][2]int // all, and failed
	stripedResultCount int
}

// runSeededCalls makes 20,000 calls a second, with a surge and a burst of failures. No two events have the same time.
func runSeededCalls(t *testing.T, config hull.Config, seed uint64, useStripes bool) (result trace) {
	const callCount, interval = 8000, 50 * time.Microsecond
	result.results = make([]string, callCount)
	runWithFixture(t, config, func(t *testing.T, f *fixture) {
		if !useStripes {
			f.DisableStripes()
		}
		spi.CompartmentOf(f.Compartment).TakeBreakdown()
		random := rand.New(rand.NewPCG(seed, 0))
		for index := range callCount {
			latency := time.Duration(random.IntN(20))*interval + time.Duration(index+1)
			if 2000 < index && index < 2200 {
				latency += 100 * interval
			}
			fails, isHeld := random.IntN(200) == 0 || 5000 < index && index < 5100, random.IntN(2) == 0
			ctx := hull.WithTenant(t.Context(), fmt.Sprint("tenant-", random.IntN(3)))
			info := adapter.WithInfo(&spi.CallInfo{Operation: fmt.Sprint("operation-", random.IntN(3))})
			if f.HasStripes() {
				result.stripedResultCount++
			}
			f.callers.Go(func() {
				permit, err := hull.Do(ctx, f.Compartment, func(ctx context.Context) (*hull.Permit, error) {
					if time.Sleep(latency); fails {
						return nil, errDown
					} else if isHeld {
						return respondWithBody(ctx)
					}
					return nil, nil
				}, info, hull.Streaming())
				if result.results[index] = fmt.Sprint(err); permit != nil {
					time.Sleep(interval)
					permit.Release(nil)
				}
			})
			time.Sleep(interval)
		}
		f.callers.Wait()
		result.counts = f.Stats().Counts
		result.counts.CallTime.Seconds = 0 // its rounding depends on the order of additions
		breakdown := spi.CompartmentOf(f.Compartment).TakeBreakdown()
		result.attemptsByLabel = map[string][2]int{"all": {breakdown.All.Attempts, breakdown.All.Failed}}
		for _, countsByLabel := range []map[string]*spi.AttemptCounts{breakdown.Tenants, breakdown.Operations} {
			for label, counts := range countsByLabel {
				result.attemptsByLabel[label] = [2]int{counts.Attempts, counts.Failed}
			}
		}
		result.attemptsByLabel["source"] = [2]int{breakdown.Sources[spi.Source{Host: "host", Version: "v1"}].Attempts}
	})
	return result
}

func TestStripesChangeNoResultAndNoCount(t *testing.T) {
	config := hull.Config{Bulkhead: hull.Bulkhead{Limit: 64}, Breaker: hull.Breaker{Window: 50, OpenFor: 10*ms + 20*time.Microsecond}}
	for seed := range uint64(3) {
		actual, expected := runSeededCalls(t, config, seed, true), runSeededCalls(t, config, seed, false)
		expect.Between(t, "calls with stripes open", actual.stripedResultCount, 2000, 6000)
		expect.Equal(t, "has each refusal", min(expected.counts.Refused[hull.ReasonFull], expected.counts.Refused[hull.ReasonBreakerOpen]) > 0, true)
		for index := range expected.results {
			expect.Equal(t, fmt.Sprint("result ", index), actual.results[index], expected.results[index])
		}
		expect.Equal(t, "counts", actual.counts, expected.counts)
		expect.Equal(t, "breakdown", fmt.Sprint(actual.attemptsByLabel), fmt.Sprint(expected.attemptsByLabel))
	}
}

func TestStripesCountEveryQuickSuccess(t *testing.T) {
	const callerCount, callCount = 4, 5000
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		spi.CompartmentOf(f.Compartment).TakeBreakdown()
		var callers sync.WaitGroup
		for caller := range callerCount {
			ctx := hull.WithTenant(t.Context(), fmt.Sprint(caller))
			callers.Go(func() {
				for range callCount {
					expect.NoError(t, f.doWithContext(ctx, succeed))
				}
			})
		}
		callers.Wait()
		expect.Equal(t, "has stripes", f.HasStripes(), true)
		stats, breakdown := f.Stats(), spi.CompartmentOf(f.Compartment).TakeBreakdown()
		expect.Equal(t, "counts", [3]uint64{stats.FirstAttempts, stats.Succeeded, stats.CallTime.Count}, [3]uint64{callerCount * callCount, callerCount * callCount, callerCount * callCount})
		for caller := range callerCount {
			expect.Equal(t, "attempts of a tenant", breakdown.Tenants[fmt.Sprint(caller)].Attempts, callCount)
		}
	})
}

func TestAdaptiveLimitContainsAnOverloadThatBeginsWithStripes(t *testing.T) {
	const capacity = 5000
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		service := fakeservice.New(fakeservice.Behaviour{Workers: 25, Latency: 5 * ms, Sigma: 0.5}, 1)
		healthy := startLoad(t.Context(), f.Compartment, service, 0.85*capacity, time.Second)
		time.Sleep(time.Second)
		expect.Equal(t, "has stripes", f.HasStripes(), true)
		flood := startLoad(t.Context(), f.Compartment, service, 3*capacity, 2*time.Second)
		time.Sleep(1900 * ms)
		expect.Equal(t, "fraction served while healthy", healthy().Fraction(http.StatusOK), 1)
		expect.Between(t, "limit under overload", f.Stats().Limit, 25, 50)
		expect.Between(t, "served", len(flood().With(http.StatusOK)), 0.95*2*capacity, 1.2*2*capacity)
	})
}

func TestGroupKeepsTheCountsOfAKeyThatIsEvictedWithStripes(t *testing.T) {
	const callCount = 1000
	runWithGroup(t, hull.Config{Keys: hull.Keys{Max: 1}}, func(t *testing.T, group *hull.Group) {
		busy := group.Get("busy")
		for range callCount {
			expect.NoError(t, callOnce(busy, succeed))
		}
		expect.Equal(t, "has stripes", busy.HasStripes(), true)
		expect.NoError(t, callOnce(group.Get("other"), succeed))
		stats := group.Stats()
		expect.Equal(t, "evicted, succeeded", [2]uint64{stats.Keys.Evicted, stats.Succeeded}, [2]uint64{1, callCount + 1})
		expect.Equal(t, "has stripes after its eviction", busy.HasStripes(), false)
	})
}
