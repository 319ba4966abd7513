package hull_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/spi"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestRefusalsWithATenantOrAFallbackDoNotWaitForTheCompartmentMutex(t *testing.T) {
	for name, breaker := range map[string]hull.Breaker{"automatic": {}, "threshold": {Window: 10}} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, hull.Config{Breaker: breaker}, func(t *testing.T, f *fixture) {
				ctx := hull.WithTenant(t.Context(), "tenant")
				withFallback := hull.Call[int]{Attempt: fail, Fallback: func(context.Context, error) (int, error) { return 7, nil }}
				for f.Stats().Refused.Total() == 0 {
					_, _ = withFallback.Do(ctx, f.Compartment)
				}
				before := f.Stats()
				spi.CompartmentOf(f.Compartment).TakeBreakdown()
				const callCount = 100
				f.WithMutexHeld(func() {
					for range callCount {
						requireRefusal(t, f.doWithContext(ctx, succeed), hull.ReasonBreakerOpen)
						value, err := withFallback.Do(ctx, f.Compartment, hull.Within(time.Second))
						expect.NoError(t, err)
						expect.Equal(t, "value", value, 7)
					}
				})
				expect.Equal(t, "refusals of the tenant", spi.CompartmentOf(f.Compartment).TakeBreakdown().Tenants["tenant"].Refused, 2*callCount)
				expect.Equal(t, "refusals", f.Stats().Refused.Total()-before.Refused.Total(), 2*callCount)
				expect.Equal(t, "fallbacks", f.Stats().FallbacksServed-before.FallbacksServed, callCount)
			})
		})
	}
}

func TestCachedRefusalOfOneTenantDoesNotApplyToAnother(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		for f.Stats().Refused.Total() < 10 {
			_ = f.doWithContext(hull.WithTenant(t.Context(), "failing"), fail)
		}
		for index := range 100 {
			expect.NoError(t, f.doWithContext(hull.WithTenant(t.Context(), fmt.Sprint(index)), succeed))
		}
	})
}

func TestParallelRefusalsOfManyTenantsAreEachCountedOnce(t *testing.T) {
	const callerCount, tenantCount, roundCount = 4, 50, 40
	runWithFixture(t, hull.Config{Breaker: hull.Breaker{Window: 10}}, func(t *testing.T, f *fixture) {
		f.repeat(10, fail)
		spi.CompartmentOf(f.Compartment).TakeBreakdown()
		for range callerCount {
			f.callers.Go(func() {
				for range roundCount {
					for tenant := range tenantCount {
						expect.ErrorIs(t, f.doWithContext(hull.WithTenant(t.Context(), fmt.Sprint(tenant)), succeed), hull.ErrRefused)
					}
					time.Sleep(5 * ms) // so that every second round races the cache's expiry
				}
			})
		}
		f.callers.Wait()
		expect.Equal(t, "refusals", f.Stats().Refused.Total(), callerCount*tenantCount*roundCount)
		countsByTenant := spi.CompartmentOf(f.Compartment).TakeBreakdown().Tenants
		for tenant := range tenantCount {
			expect.Equal(t, "refusals of a tenant", countsByTenant[fmt.Sprint(tenant)].Refused, callerCount*roundCount)
		}
	})
}
