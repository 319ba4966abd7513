package wide

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"golang.org/x/time/rate"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullhttp"
)

// BenchmarkRate measures calls that find their tokens at once.
func BenchmarkRate(b *testing.B) {
	ample := hull.Rate{Limit: 1e7, Burst: 1e6, MaxWait: time.Second}
	ctx := hull.WithCost(context.Background(), 2)
	runHull := func(name string, config hull.Config) {
		c := newCompartments(b, 1, config)[0]
		runParallel(b, name, 1, func() error { return discardResult(hull.Do(ctx, c, returnImmediately)) })
	}
	runHull("no-rate", hull.Config{})
	runHull("rate", hull.Config{Rate: ample})
	runHull("rate-and-cost", hull.Config{Rate: ample, CostRate: ample})
	limiter := rate.NewLimiter(1e7, 1e6)
	runParallel(b, "x-time-rate", 1, func() error { return limiter.WaitN(ctx, 2) })
	runParallel(b, "failsafe-go", 1, newFailsafeCall(returnImmediately, ratelimiter.NewBursty[int](1e7, time.Second), bulkhead.New[int](1024)))
}

// BenchmarkRateWait reports the CPU time of calls that all wait for tokens. ns/op shows whether the rate is reached.
func BenchmarkRateWait(b *testing.B) {
	const callsPerSecond, cost = 20_000, 20
	run := func(name string, callerCount int, wait func(context.Context) error) {
		b.Run(fmt.Sprint(callerCount, "-callers/", name), func(b *testing.B) {
			var tenantCount atomic.Int64
			b.SetParallelism(callerCount)
			before := readCPUTime()
			b.RunParallel(func(calls *testing.PB) {
				ctx := hull.WithCost(hull.WithTenant(context.Background(), fmt.Sprint(tenantCount.Add(1))), cost)
				for calls.Next() {
					fixture.Check(wait(ctx))
				}
			})
			b.ReportMetric(float64(readCPUTime()-before)/float64(b.N), "cpu-ns/op")
		})
	}
	for _, callerCount := range []int{100, 5000} {
		c := newCompartments(b, 1, hull.Config{CostRate: hull.Rate{Limit: callsPerSecond * cost, Burst: 50 * cost, MaxWait: time.Minute}})[0]
		run("hull", callerCount, func(ctx context.Context) error { return discardResult(hull.Do(ctx, c, returnImmediately)) })
		limiter := rate.NewLimiter(callsPerSecond*cost, 50*cost)
		run("x-time-rate", callerCount, func(ctx context.Context) error { return limiter.WaitN(ctx, cost) })
	}
}

func readCPUTime() time.Duration {
	var usage syscall.Rusage
	fixture.Check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLearnedQuota measures a successful request while other users of its host are throttled, without a network.
func BenchmarkLearnedQuota(b *testing.B) {
	provider := headerResponder{http.StatusOK, http.Header{
		"X-Ratelimit-Limit-Requests": {"500"}, "X-Ratelimit-Remaining-Requests": {"499"}, "X-Ratelimit-Reset-Requests": {"120ms"},
	}}
	throttling := headerResponder{http.StatusTooManyRequests, http.Header{"Retry-After": {"300"}}}
	for _, headerCount := range []int{2, 40} {
		requests := newRequests("http://api.example.com/%s/42", 1, newRequestHeader(headerCount))
		runRequests(b, fmt.Sprint(headerCount, "-headers/ignored"), hullhttp.Transport(newCompartments(b, 1, hull.Config{IgnoreQuota: true})[0], provider), requests)
		for _, scopeCount := range []int{0, 1, 4000} {
			c := newCompartments(b, 1, hull.Config{Retry: hull.Retry{Attempts: 1}})[0]
			for _, request := range newRequests("http://api.example.com/throttled/%s", scopeCount, newRequestHeader(1)) {
				if response, err := hullhttp.Transport(c, throttling).RoundTrip(request); err == nil {
					_ = response.Body.Close()
				}
			}
			runRequests(b, fmt.Sprintf("%d-headers/%d-scopes", headerCount, scopeCount), hullhttp.Transport(c, provider), requests)
		}
	}
}
