package wide

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hulladmin"
)

// newCompartments returns n compartments with the timeline enabled.
func newCompartments(b *testing.B, n int, config hull.Config) (all []*hull.Compartment) {
	registry := fixture.Must(hull.NewRegistry(hull.RegistryConfig{Shed: hull.Shed{Queue: 100_000}}))
	for i := range n {
		all = append(all, fixture.Must(registry.New(strconv.Itoa(i), config)))
	}
	b.Cleanup(hulladmin.New(registry, hulladmin.Config{}).Close)
	return all
}

func returnImmediately(context.Context) (int, error) { return 1, nil }

func yieldProcessor(context.Context) (int, error) { runtime.Gosched(); return 1, nil }

// runParallel benchmarks call with the given number of goroutines per core.
func runParallel(b *testing.B, name string, goroutines int, call func() error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(goroutines)
		b.RunParallel(func(calls *testing.PB) {
			for calls.Next() {
				if err := call(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	})
}

// runInTurn benchmarks call on one goroutine, with each of inputs in turn.
func runInTurn[T any](b *testing.B, name string, inputs []T, call func(T) error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			fixture.Check(call(inputs[i%len(inputs)]))
		}
	})
}

// formatName returns a distinct word for each index. It has no digit, so no operation collapses it as an id.
func formatName(index int) string {
	name := "n"
	for ; index > 0; index /= 26 {
		name += string(rune('a' + index%26))
	}
	return name
}

func discardResult[T any](_ T, err error) error { return err }

func newFailsafeCall(fn func(context.Context) (int, error), outer ...failsafe.Policy[int]) func() error {
	executor := failsafe.With(append(outer, circuitbreaker.NewWithDefaults[int](), timeout.New[int](10*time.Second))...)
	return func() error {
		return discardResult(executor.GetWithExecution(func(e failsafe.Execution[int]) (int, error) { return fn(e.Context()) }))
	}
}
