package wide

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
)

func BenchmarkContendedQueue(b *testing.B) {
	for _, callers := range []int{64, 640} {
		c := newCompartments(b, 1, hull.Config{Bulkhead: hull.Bulkhead{Limit: 4, Queue: 10_000}})[0]
		runParallel(b, fmt.Sprint("hull-", callers), callers, func() error { return discardResult(hull.Do(context.Background(), c, yieldProcessor)) })
		runParallel(b, fmt.Sprint("failsafe-go-", callers), callers, newFailsafeCall(yieldProcessor, bulkhead.NewBuilder[int](4).WithMaxWaitTime(10*time.Second).Build()))
	}
}

func BenchmarkWalkAway(b *testing.B) {
	c := newCompartments(b, 1, hull.Config{})[0]
	runParallel(b, "hull", 1, func() error {
		return discardResult(hull.Do(context.Background(), c, returnImmediately, hull.WalkAway()))
	})
	executor := failsafe.With(bulkhead.New[int](1024), circuitbreaker.NewWithDefaults[int](), timeout.New[int](10*time.Second))
	runParallel(b, "failsafe-go", 1, func() error { return discardResult(executor.GetAsync(func() (int, error) { return 1, nil }).Get()) })
}

func BenchmarkHedged(b *testing.B) {
	c := newCompartments(b, 1, hull.Config{Hedge: hull.Hedge{After: time.Second}})[0]
	runParallel(b, "hull", 1, func() error { return discardResult(hull.Do(context.Background(), c, returnImmediately, hull.Hedged())) })
	runParallel(b, "failsafe-go", 1, newFailsafeCall(returnImmediately, hedgepolicy.NewWithDelay[int](time.Second), bulkhead.New[int](1024)))
}

func BenchmarkCompartments(b *testing.B) {
	for _, n := range []int{1, 1000} {
		all, i := newCompartments(b, n, hull.Config{}), 0
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for ; b.Loop(); i++ {
				fixture.Must(hull.Do(context.Background(), all[i%n], returnImmediately))
			}
		})
	}
}

func BenchmarkTenants(b *testing.B) {
	for _, n := range []int{10, 1_000_000} {
		c, i := newCompartments(b, 1, hull.Config{Rate: hull.Rate{Limit: 1e3, Burst: 1e6, Per: hull.PerTenant}})[0], 0
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for ; b.Loop(); i++ {
				fixture.Must(hull.Do(hull.WithTenant(context.Background(), strconv.Itoa(1e6+i%n)), c, returnImmediately))
			}
		})
	}
}
