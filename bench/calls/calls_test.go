package calls

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/sony/gobreaker/v2"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hulladmin"
	"github.com/watertight-go/hull/hullprom"
)

type (
	attemptFunc  = func(context.Context) (int, error)
	executorFunc = func(context.Context, attemptFunc) (int, error)
)

var errDown = errors.New("down")

// newObservedCompartment has metrics and the timeline on.
func newObservedCompartment(b *testing.B, config hull.Config) *hull.Compartment {
	registry := fixture.Must(hull.NewRegistry(hull.RegistryConfig{}))
	c := fixture.Must(registry.New("dependency", config))
	prometheus.NewRegistry().MustRegister(hullprom.NewCollector(registry))
	b.Cleanup(hulladmin.New(registry, hulladmin.Config{}).Close)
	return c
}

func newHullExecutor(b *testing.B) executorFunc {
	c := newObservedCompartment(b, hull.Config{})
	return func(ctx context.Context, fn attemptFunc) (int, error) { return hull.Do(ctx, c, fn, hull.Idempotent()) }
}

func newFailsafeExecutor(*testing.B) executorFunc {
	executor := failsafe.With[int](
		retrypolicy.NewBuilder[int]().WithMaxAttempts(3).WithBackoff(100*time.Millisecond, 400*time.Millisecond).
			WithBudget(budget.NewBuilder().Build()).AbortOnErrors(circuitbreaker.ErrOpen).Build(),
		circuitbreaker.NewBuilder[int]().WithFailureThresholdRatio(50, 100).WithDelay(30*time.Second).Build(),
		bulkhead.New[int](1024),
		timeout.New[int](10*time.Second))
	return func(ctx context.Context, fn attemptFunc) (int, error) {
		return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return fn(e.Context()) })
	}
}

// newManualExecutor combines a channel semaphore, gobreaker and context.WithTimeout, with no retries.
func newManualExecutor(*testing.B) executorFunc {
	slots := make(chan struct{}, 1024)
	breaker := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
	return func(ctx context.Context, fn attemptFunc) (int, error) {
		select {
		case slots <- struct{}{}:
		default:
			return 0, errDown
		}
		defer func() { <-slots }()
		return breaker.Execute(func() (int, error) {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			return fn(ctx)
		})
	}
}

// compareExecutors benchmarks fn through each executor. Every call must fail if expectRefusal is set, and otherwise succeed.
func compareExecutors(ctx context.Context, b *testing.B, fn attemptFunc, expectRefusal bool) {
	for _, target := range []struct {
		name        string
		newExecutor func(*testing.B) executorFunc
	}{{"hull", newHullExecutor}, {"failsafe-go", newFailsafeExecutor}, {"by-hand", newManualExecutor}} {
		b.Run(target.name, func(b *testing.B) {
			execute := target.newExecutor(b)
			for i := 0; expectRefusal && i < 100; i++ {
				shortCtx, cancel := context.WithTimeout(ctx, time.Millisecond) // leaves no time for backoff
				_, _ = execute(shortCtx, returnError)
				cancel()
			}
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(calls *testing.PB) {
				for calls.Next() {
					if _, err := execute(ctx, fn); (err != nil) != expectRefusal {
						b.Errorf("error = %v", err)
						return
					}
				}
			})
		})
	}
}

// returnError also fails the breaker's probes, which keeps it open.
func returnError(context.Context) (int, error) { return 0, errDown }

func ignoreContext(context.Context) (int, error) { return 1, nil }

func BenchmarkIgnoresContext(b *testing.B) {
	compareExecutors(context.Background(), b, ignoreContext, false)
}
func BenchmarkRefused(b *testing.B) { compareExecutors(context.Background(), b, returnError, true) }

func BenchmarkSelectsOnDone(b *testing.B) {
	compareExecutors(context.Background(), b, func(ctx context.Context) (int, error) {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		default:
			return 1, nil
		}
	}, false)
}

func BenchmarkDerivesChild(b *testing.B) {
	compareExecutors(b.Context(), b, func(ctx context.Context) (int, error) {
		child, cancel := context.WithCancel(ctx)
		defer cancel()
		return 1, child.Err()
	}, false)
}
