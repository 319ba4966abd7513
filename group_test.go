package hull_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func mustNewGroup(t testing.TB, config hull.Config, onEvent func(hull.Event)) *hull.Group {
	t.Helper()
	registry, err := hull.NewRegistry(hull.RegistryConfig{OnEvent: onEvent})
	expect.NoError(t, err)
	group, err := registry.NewGroup("hooks", config)
	expect.NoError(t, err)
	return group
}

func runWithGroup(t *testing.T, config hull.Config, test func(*testing.T, *hull.Group)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, mustNewGroup(t, config, nil)) })
}

func callOnce(c *hull.Compartment, fn attemptFunc, options ...hull.Option) error {
	_, err := hull.Do(context.Background(), c, fn, options...)
	return err
}

// callNewKeys forces evictions from a small group.
func callNewKeys(t *testing.T, group *hull.Group) {
	t.Helper()
	for i := range 20 {
		expect.NoError(t, callOnce(group.Get("new-"+strconv.Itoa(i)), succeed))
	}
}

func TestGroupEvictsIdleKeysAndKeepsTheirCounts(t *testing.T) {
	runWithGroup(t, hull.Config{}, func(t *testing.T, group *hull.Group) {
		callNewKeys(t, group)
		group.Get("never called")
		time.Sleep(9 * time.Minute)
		expect.Equal(t, "keys", group.Stats().Keys.Count, 21)
		time.Sleep(2 * time.Minute)
		stats := group.Stats()
		expect.Equal(t, "keys", stats.Keys.Count, 0)
		expect.Equal(t, "evicted", stats.Keys.Evicted, 21)
		expect.Equal(t, "succeeded", stats.Succeeded, 20)
	})
}

func TestGroupKeepsStateThroughEvictionsAndUpdates(t *testing.T) {
	for name, test := range map[string]struct {
		config  hull.Config
		prepare func(*testing.T, *hull.Compartment)
		reason  hull.Reason
	}{
		"open breaker": {
			hull.Config{Breaker: hull.Breaker{Window: 1, OpenFor: 24 * time.Hour}},
			func(_ *testing.T, c *hull.Compartment) { _ = callOnce(c, fail) }, hull.ReasonBreakerOpen,
		},
		"forced breaker": {hull.Config{}, func(_ *testing.T, c *hull.Compartment) { c.ForceBreaker(true) }, hull.ReasonBreakerOpen},
		"spent rate limit": {
			hull.Config{Rate: hull.Rate{Limit: 1.0 / 86400}},
			func(_ *testing.T, c *hull.Compartment) { _ = callOnce(c, succeed) }, hull.ReasonRateLimited,
		},
		"held slot": {hull.Config{Bulkhead: hull.Bulkhead{Limit: 1}, Timeout: 24 * time.Hour}, func(t *testing.T, c *hull.Compartment) {
			permit, err := c.Acquire(context.Background())
			expect.NoError(t, err)
			t.Cleanup(func() { permit.Release(nil) })
		}, hull.ReasonFull},
	} {
		t.Run(name, func(t *testing.T) {
			test.config.Keys.Max = 30
			runWithGroup(t, test.config, func(t *testing.T, group *hull.Group) {
				kept := group.Get("a")
				time.Sleep(time.Hour)
				expect.Equal(t, "keys", group.Stats().Keys.Count, 0)
				test.prepare(t, kept)
				for i := range 100 {
					group.Get(strconv.Itoa(i))
				}
				test.config.Retry.Attempts = 2
				expect.NoError(t, group.Update(test.config))
				time.Sleep(time.Hour)
				requireRefusal(t, callOnce(kept, succeed), test.reason)
				requireRefusal(t, callOnce(group.Get("a"), succeed), test.reason)
				expect.Equal(t, "refusals of the kept compartment", kept.Stats().Refused.Total(), 2)
				expect.Equal(t, "attempts in its config", kept.Config().Retry.Attempts, 2)
				expect.Equal(t, "keys", group.Stats().Keys.Count, 1)
				expect.NoError(t, callOnce(group.Get("b"), succeed))
			})
		})
	}
}

func TestGroupKeepsAnAutomaticBreakerUntilItsKeyIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []hull.Event
		var group *hull.Group
		group = mustNewGroup(t, hull.Config{Keys: hull.Keys{Max: 2}}, func(e hull.Event) {
			group.Stats() // no lock is held
			events = append(events, e)
		})
		for range 200 {
			_ = callOnce(group.Get("dead"), fail)
		}
		callNewKeys(t, group)
		requireRefusal(t, callOnce(group.Get("dead"), succeed), hull.ReasonBreakerOpen)
		stats := group.Stats()
		expect.Equal(t, "open keys", stats.Keys.Open, 1)
		expect.Equal(t, "breaker of the group", stats.Breaker, hull.BreakerClosed)
		expect.Equal(t, "event", fmt.Sprint(events[0].Compartment, " ", events[0].Kind, " ", events[0].Evidence[0]), "hooks key-breaker-opened key=dead")
		time.Sleep(11 * time.Minute)
		expect.Equal(t, "keys", group.Stats().Keys.Count, 0)
	})
}

func TestGroupKeepsAKeyWhoseCallWaitsToRetry(t *testing.T) {
	config := hull.Config{Retry: hull.Retry{Attempts: 2, Backoff: 20 * time.Second}, Keys: hull.Keys{IdleTimeout: time.Second}}
	runWithGroup(t, config, func(t *testing.T, group *hull.Group) {
		expect.ErrorIs(t, callOnce(group.Get("a"), fail, hull.Idempotent()), errDown)
		stats := group.Stats()
		expect.Equal(t, "retries", stats.Retries, 1)
		expect.Equal(t, "evicted", stats.Keys.Evicted, 0)
	})
}

func TestFullGroupSharesAnOverflowCompartmentUnlessALimitIsExplicit(t *testing.T) {
	config := hull.Config{Keys: hull.Keys{Max: 1}}
	runWithGroup(t, config, func(t *testing.T, group *hull.Group) {
		permit, err := group.Get("a").Acquire(context.Background())
		expect.NoError(t, err)
		kept := group.Get("b")
		expect.NoError(t, callOnce(kept, succeed))

		config.Bulkhead.Limit = 5
		expect.NoError(t, group.Update(config))
		requireRefusal(t, callOnce(kept, succeed), hull.ReasonFull)
		stats := group.Stats()
		expect.Equal(t, "keys", stats.Keys, hull.KeyStats{Count: 1, Max: 1, Overflows: 2})
		expect.Equal(t, "ended calls", countEndedCalls(stats), 2)

		permit.Release(nil)
		expect.NoError(t, callOnce(kept, succeed))
	})
}

func TestForcingAGroupAppliesToEveryKeyAndRetainsNone(t *testing.T) {
	runWithGroup(t, hull.Config{}, func(t *testing.T, group *hull.Group) {
		expect.NoError(t, callOnce(group.Get("old"), succeed))
		group.Compartment().ForceBreaker(true)
		requireRefusal(t, callOnce(group.Get("old"), succeed), hull.ReasonBreakerOpen)
		time.Sleep(time.Hour)
		expect.Equal(t, "keys", group.Stats().Keys.Count, 0)
		expect.Equal(t, "breaker", group.Stats().Breaker, hull.BreakerOpen)
		requireRefusal(t, callOnce(group.Get("new"), succeed), hull.ReasonBreakerOpen)
		group.Compartment().ReleaseBreaker()
		expect.NoError(t, callOnce(group.Get("new"), succeed))
	})
}

func TestCallOnAWholeGroupGoesToItsKey(t *testing.T) {
	longKey := strings.Repeat("k", 1000)
	for from, withKey := range map[hull.KeySource]func(context.Context, string) context.Context{hull.KeyFromContext: hull.WithKey, hull.KeyFromTenant: hull.WithTenant} {
		group := mustNewGroup(t, hull.Config{Keys: hull.Keys{From: from}}, nil)
		for _, key := range []string{"", "a", longKey + "1", longKey + "2"} {
			_, err := hull.Do(withKey(t.Context(), key), group.Compartment(), succeed)
			expect.NoError(t, err)
			expect.Equal(t, "calls of the key", group.Get(key).Stats().Succeeded, 1)
		}
	}
}

func TestGroupRejectsInvalidSettings(t *testing.T) {
	registry, err := hull.NewRegistry(hull.RegistryConfig{})
	expect.NoError(t, err)
	group, err := registry.NewGroup("a", hull.Config{})
	expect.NoError(t, err)
	for field, config := range map[string]hull.Config{
		"Bulkhead.Lend":   {Bulkhead: hull.Bulkhead{Limit: 1, Lend: 1}},
		"Bulkhead.Borrow": {Bulkhead: hull.Bulkhead{Limit: 1, Borrow: 1}},
		"Bulkhead.Shared": {Bulkhead: hull.Bulkhead{Limit: 1, Shared: true}},
		"Rate.Shared":     {Rate: hull.Rate{Limit: 1, Shared: true}},
		"Keys.Max":        {Keys: hull.Keys{Max: -1}},
	} {
		_, err := registry.NewGroup("b", config)
		expect.Contains(t, fmt.Sprint(err), field)
		expect.Contains(t, fmt.Sprint(group.Update(config)), field)
	}
	_, err = registry.New("a", hull.Config{})
	expect.Contains(t, fmt.Sprint(err), "already")
	expect.Contains(t, fmt.Sprint(group.Get("key").Update(hull.Config{})), "Group.Update")
}

func TestCallThroughAGroupAllocatesOnce(t *testing.T) {
	runWithGroup(t, hull.Config{}, func(t *testing.T, group *hull.Group) {
		key := strconv.Itoa(1234)
		expect.Equal(t, "allocations", testing.AllocsPerRun(100, func() { _ = callOnce(group.Get(key), succeed) }), 1)
	})
}

// Callers keep compartments across evictions, while the group is often full.
func TestPropertyGroupNeverExceedsALimitOrLosesACount(t *testing.T) {
	const keyCount, maxKeys, limit, callerCount, callsEach = 12, 5, 2, 10, 200
	config := hull.Config{Bulkhead: hull.Bulkhead{Limit: limit, Queue: 1}, Keys: hull.Keys{Max: maxKeys, IdleTimeout: time.Second}}
	for seed := range uint64(5) {
		runWithGroup(t, config, func(t *testing.T, group *hull.Group) {
			var gauges [keyCount]concurrencyGauge
			var callers sync.WaitGroup
			for caller := range uint64(callerCount) {
				callers.Go(func() {
					random := rand.New(rand.NewPCG(seed, caller))
					var kept [keyCount]*hull.Compartment
					var previous hull.Stats
					for range callsEach {
						index := random.IntN(1 + random.IntN(keyCount))
						if kept[index] == nil || random.IntN(4) == 0 {
							kept[index] = group.Get(strconv.Itoa(index))
						}
						err := callOnce(kept[index], func(ctx context.Context) (int, error) {
							defer gauges[index].enter()()
							return succeedAfter(time.Duration(random.IntN(3)) * time.Second)(ctx)
						})
						stats := group.Stats()
						if err != nil && !errors.Is(err, hull.ErrRefused) || stats.Keys.Count > maxKeys ||
							countEndedCalls(stats) <= countEndedCalls(previous) || stats.CallTime.Seconds < previous.CallTime.Seconds {
							t.Errorf("seed %d: error %v, stats %+v after %+v", seed, err, stats, previous)
						}
						previous = stats
						time.Sleep(time.Duration(random.IntN(3)) * time.Second) // coincides with sweeps
					}
				})
			}
			callers.Wait()
			for i := range gauges {
				expect.Between(t, "peak concurrency of a key", gauges[i].readPeak(), 0, limit)
			}
			stats := group.Stats()
			expect.Equal(t, "ended calls", countEndedCalls(stats), callerCount*callsEach)
			expect.Equal(t, "has evicted and overflowed", stats.Keys.Evicted > 0 && stats.Keys.Overflows > 0, true)
		})
	}
}

func TestEvictedKeyReportsTheGroupsCurrentRates(t *testing.T) {
	config := hull.Config{Keys: hull.Keys{Max: 2}}
	runWithGroup(t, config, func(t *testing.T, group *hull.Group) {
		evicted := spi.CompartmentOf(group.Get("key"))
		callNewKeys(t, group)
		config.CostRate = hull.Rate{Limit: 10, Per: hull.PerIP}
		expect.NoError(t, group.Update(config))
		expect.Equal(t, "has a cost rate, per address", evicted.HasCostRate() && evicted.HasRatePerIP(), true)
	})
}
