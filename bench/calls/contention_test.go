package calls

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/watertight-go/hull"
)

// runForTenants calls call in parallel, with each of tenantCount tenants in turn.
func runForTenants(b *testing.B, tenantCount int, call func(context.Context) bool) {
	contexts := newTenantContexts(tenantCount)
	var callerCount atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(calls *testing.PB) {
		for index := int(callerCount.Add(1)) * len(contexts) / 2; calls.Next(); index++ {
			if !call(contexts[index%len(contexts)]) {
				b.Error("a call had an unexpected result")
				return
			}
		}
	})
}

// newTenantContexts returns one context with no tenant if tenantCount is zero.
func newTenantContexts(tenantCount int) []context.Context {
	contexts := make([]context.Context, max(1, tenantCount))
	contexts[0] = context.Background()
	for index := range tenantCount {
		contexts[index] = hull.WithTenant(context.Background(), fmt.Sprint("tenant-", index))
	}
	return contexts
}

// yieldAndHold responds with a body. It yields first, so that many calls are in flight and end on another processor.
func yieldAndHold(ctx context.Context) (*hull.Permit, error) {
	runtime.Gosched()
	permit := hull.PermitFrom(ctx)
	permit.SetHost("host")
	permit.Hold(nil)
	return permit, nil
}

// BenchmarkContention is for -mutexprofile.
func BenchmarkContention(b *testing.B) {
	for name, config := range map[string]hull.Config{"adaptive": {}, "fixed": {Bulkhead: hull.Bulkhead{Limit: 256}, Breaker: hull.Breaker{Window: 100}}} {
		b.Run(name+"/plain", func(b *testing.B) {
			c := newObservedCompartment(b, config)
			runForTenants(b, 0, func(ctx context.Context) bool {
				_, err := hull.Do(ctx, c, ignoreContext)
				return err == nil
			})
		})
		b.Run(name+"/bodies", func(b *testing.B) {
			c := newObservedCompartment(b, config)
			b.SetParallelism(16)
			runForTenants(b, 100, func(ctx context.Context) bool {
				permit, err := hull.Do(ctx, c, yieldAndHold, hull.Streaming())
				if err == nil {
					permit.Release(nil)
				}
				return err == nil
			})
		})
	}
}

func BenchmarkRefusedTenants(b *testing.B) {
	for _, tenantCount := range []int{0, 1, 1000, 100_000} {
		for name, fallback := range map[string]func(context.Context, error) (int, error){"error": nil, "fallback": func(context.Context, error) (int, error) { return 1, nil }} {
			b.Run(fmt.Sprint(tenantCount, "/", name), func(b *testing.B) {
				c, call := newObservedCompartment(b, hull.Config{}), hull.Call[int]{Attempt: returnError, Fallback: fallback}
				for index, contexts := 0, newTenantContexts(tenantCount); index < 1000; index++ {
					_, _ = call.Do(contexts[index%len(contexts)], c)
				}
				runForTenants(b, tenantCount, func(ctx context.Context) bool {
					_, err := call.Do(ctx, c)
					return (err == nil) == (fallback != nil)
				})
			})
		}
	}
}
