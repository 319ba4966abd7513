package hull_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/loadtest/fakeservice"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

// startLoad sends steady traffic through c to a service, with a deadline of 250ms.
func startLoad(ctx context.Context, c *hull.Compartment, to *fakeservice.Service, perSecond float64, duration time.Duration) (wait func() loadgen.Samples) {
	stream := loadgen.Stream{Rate: loadgen.ConstantRate(perSecond), Duration: duration, Deadline: 250 * ms, Seed: uint64(perSecond) + uint64(len(hull.TenantFrom(ctx)))}
	stream.Send = func(ctx context.Context) int {
		status, _ := hull.Do(ctx, c, func(ctx context.Context) (int, error) { return to.Work(ctx), nil }, hull.WalkAway())
		return status
	}
	return stream.Start(ctx)
}

// newService can serve 200 calls a second.
func newService() *fakeservice.Service {
	return fakeservice.New(fakeservice.Behaviour{Workers: 4, Latency: 20 * ms, Sigma: 0.5}, 1)
}

func TestAdaptiveLimitConvergesAndReportsItsReason(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		expect.Equal(t, "reason when cold", f.Stats().LimitReason, hull.LimitLearning)
		service := newService()
		expect.Equal(t, "fraction served while healthy", startLoad(t.Context(), f.Compartment, service, 100, 10*time.Second)().Fraction(http.StatusOK), 1)
		expect.Equal(t, "reason while healthy", f.Stats().LimitReason, hull.LimitHeadroom)

		flood := startLoad(t.Context(), f.Compartment, service, 600, 20*time.Second)
		time.Sleep(19 * time.Second)
		s := f.Stats()
		expect.Between(t, "limit under overload", s.Limit, 4, 10)
		expect.Between(t, "reason under overload", s.LimitReason, hull.LimitHeadroom, hull.LimitProbing)
		expect.Between(t, "time since it moved", time.Since(s.LimitMovedAt), 0, 5*time.Second)
		expect.Between(t, "served of a possible 4000", len(flood().With(http.StatusOK)), 3700, 4200)
	})
}

func TestOpenStreamsCountAgainstMaxAndNotTheLimit(t *testing.T) {
	runWithFixture(t, hull.Config{Timeout: 100 * ms, Bulkhead: hull.Bulkhead{Max: 100, MaxWait: ms}}, func(t *testing.T, f *fixture) {
		f.repeat(2000, succeedAfter(20*ms))
		expect.Between(t, "limit", f.Stats().Limit, 1, 20)
		for range 100 {
			permit := f.acquire()
			defer permit.Release(nil)
			permit.Hold(nil)
		}
		requireRefusal(t, f.do(succeed), hull.ReasonQueueTimeout)
	})
}

func TestPushbackLowersTheLimitAndLeavesTheBreakerClosed(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		service := fakeservice.New(fakeservice.Behaviour{Workers: 4, Latency: 20 * ms, RejectWith: http.StatusTooManyRequests}, 1)
		call := hull.Call[int]{
			Attempt:  func(ctx context.Context) (int, error) { return service.Work(ctx), nil },
			Classify: func(status int, _ error) hull.Verdict { return hull.Verdict{Pushback: status != http.StatusOK} },
		}
		samples := loadgen.Stream{Rate: loadgen.ConstantRate(600), Duration: 10 * time.Second, Deadline: 250 * ms, Send: func(ctx context.Context) int {
			status, _ := call.Do(ctx, f.Compartment)
			return status
		}}.Run(t.Context())
		expect.Between(t, "fraction that met pushback", samples.Fraction(http.StatusTooManyRequests), 0.001, 0.1)
		expect.Between(t, "served of a possible 2000", len(samples.With(http.StatusOK)), 1500, 2100)
		f.expectBreakerState(hull.BreakerClosed)
	})
}

func TestHangOpensTheBreakerUnderAnAdaptiveLimit(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		service := newService()
		startLoad(t.Context(), f.Compartment, service, 100, 10*time.Second)()
		service.SetBehaviour(fakeservice.Behaviour{Hang: true})
		startLoad(t.Context(), f.Compartment, service, 100, 5*time.Second)()
		f.expectBreakerState(hull.BreakerOpen)
	})
}

func TestHungDependencyDoesNotFillAnAdaptiveIngressLimit(t *testing.T) {
	runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
		f.repeat(2000, succeedAfter(ms), hull.Ingress())
		payments := mustNew(t, "payments", hull.Config{})
		f.startCalls(200, func(ctx context.Context) (int, error) { return hull.Do(ctx, payments, hang) }, hull.Ingress())
		expect.Equal(t, "search's latency", measureTime(func() { expect.NoError(t, f.do(succeedAfter(ms), hull.Ingress())) }), ms)
	})
}

func (f *fixture) startCallsWithContext(ctx context.Context, n int, fn attemptFunc) <-chan error {
	return f.start(n, func() error { return f.doWithContext(ctx, fn) })
}

func TestQueueServesByPriorityAndDropsTheLowestWhenFull(t *testing.T) {
	runWithFixture(t, newFixedConfig(1, 3), func(t *testing.T, f *fixture) {
		f.startCalls(1, succeedAfter(time.Second))
		served := make(chan hull.Priority, 5)
		var errs []<-chan error
		for _, priority := range []hull.Priority{hull.Background, hull.Background, hull.Normal, hull.Critical} {
			errs = append(errs, f.startCallsWithContext(hull.WithPriority(t.Context(), priority), 1, func(ctx context.Context) (int, error) {
				served <- hull.PriorityFrom(ctx)
				return succeedAfter(ms)(ctx)
			}))
		}
		requireRefusal(t, <-errs[1], hull.ReasonShed)
		requireRefusal(t, f.doWithContext(hull.WithPriority(t.Context(), hull.Background), succeed), hull.ReasonFull)
		expect.Equal(t, "order", fmt.Sprint(<-served, <-served, <-served), "critical normal background")
	})
}

func TestFloodingTenantCostsTheOthersNothing(t *testing.T) {
	for name, config := range map[string]hull.Config{"adaptive": {}, "queue": newFixedConfig(5, 20), "no queue": newFixedConfig(5, 0)} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, config, func(t *testing.T, f *fixture) {
				service := newService()
				flood := startLoad(hull.WithTenant(t.Context(), "flood"), f.Compartment, service, 2000, 20*time.Second)
				var otherTenants []func() loadgen.Samples
				for i := range 9 {
					otherTenants = append(otherTenants, startLoad(hull.WithTenant(t.Context(), fmt.Sprint(i)), f.Compartment, service, 2+float64(i)/2, 20*time.Second))
				}
				var samples loadgen.Samples
				for _, wait := range otherTenants {
					samples = loadgen.Merge(samples, wait())
				}
				expect.Between(t, "fraction of the other tenants' calls served", samples.Between(time.Second, time.Hour).Fraction(http.StatusOK), 0.97, 1)
				expect.Between(t, "the flood's calls served", len(flood().With(http.StatusOK)), 2500, 4000)
			})
		})
	}
}

func TestEqualTenantsAreNotQueuedWithoutAQueue(t *testing.T) {
	runWithFixture(t, newFixedConfig(3, 0), func(t *testing.T, f *fixture) {
		for _, tenant := range []string{"a", "b", "c"} {
			f.startCallsWithContext(hull.WithTenant(t.Context(), tenant), 1, succeedAfter(time.Second))
		}
		requireRefusal(t, f.doWithContext(hull.WithTenant(t.Context(), "d"), succeed), hull.ReasonFull)
	})
}

func TestRateLimit(t *testing.T) {
	config := hull.Config{Rate: hull.Rate{Limit: 2, Burst: 10}}
	runWithFixture(t, config, func(t *testing.T, f *fixture) {
		f.repeat(30, succeed)
		expect.Equal(t, "admitted", f.Stats().Succeeded, 10)
		expect.NoError(t, f.Update(config))
		expect.Between(t, "RetryAfter", requireRefusal(t, f.do(succeed), hull.ReasonRateLimited), 500*ms, 510*ms)
		time.Sleep(500 * ms)
		expect.ErrorIs(t, f.do(fail, hull.Idempotent()), errDown)
		expect.Equal(t, "retries past the limit", f.Stats().Retries, 0)
	})
}

func TestRateLimitPerTenant(t *testing.T) {
	runWithFixture(t, hull.Config{Rate: hull.Rate{Limit: 1.0 / 3600, Per: hull.PerTenant}}, func(t *testing.T, f *fixture) {
		for _, tenant := range []string{"a", "b", ""} {
			ctx := hull.WithTenant(t.Context(), tenant)
			expect.ErrorIs(t, f.doWithContext(ctx, fail, hull.Idempotent()), errDown)
			expect.Between(t, "RetryAfter", requireRefusal(t, f.doWithContext(ctx, succeed), hull.ReasonRateLimited), 59*time.Minute, time.Hour)
		}
		expect.Equal(t, "retries, which a tenant does not pay for", f.Stats().Retries, 6)
	})
}

func TestObserveModeAdmitsAllAndCountsWouldRefuse(t *testing.T) {
	config := hull.Config{Mode: hull.Observe, Bulkhead: hull.Bulkhead{Limit: 2, Queue: 1}, Breaker: hull.Breaker{Window: 10}, Rate: hull.Rate{Limit: 0.001, Burst: 12}}
	runWithFixture(t, config, func(t *testing.T, f *fixture) {
		f.startCalls(5, succeedAfter(time.Second))
		expect.Equal(t, "in flight", f.Stats().InFlight, 5)
		f.callers.Wait()
		f.repeat(8, fail)
		f.expectBreakerState(hull.BreakerOpen)
		time.Sleep(time.Minute)
		f.repeat(4, succeed)
		s := f.Stats()
		expect.Equal(t, "refused", s.Refused.Total(), 0)
		expect.Equal(t, "would refuse", s.WouldRefuse, hull.Refusals{hull.ReasonFull: 2, hull.ReasonBreakerOpen: 3, hull.ReasonRateLimited: 2})
	})
}

func TestObserveModeDetectsAnOverload(t *testing.T) {
	runWithFixture(t, hull.Config{Mode: hull.Observe}, func(t *testing.T, f *fixture) {
		service := newService()
		startLoad(t.Context(), f.Compartment, service, 100, 10*time.Second)()
		expect.Equal(t, "would refuse while healthy", f.Stats().WouldRefuse.Total(), 0)
		startLoad(t.Context(), f.Compartment, service, 600, 5*time.Second)()
		expect.Between(t, "would refuse of 3000", f.Stats().WouldRefuse.Total(), 1500, 3100)
		expect.Equal(t, "refused", f.Stats().Refused.Total(), 0)
	})
}

// runWithTwoCompartments runs test against compartments of one registry.
func runWithTwoCompartments(t *testing.T, shed hull.Shed, a, b hull.Config, test func(t *testing.T, a, b *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		registry, err := hull.NewRegistry(hull.RegistryConfig{Shed: shed})
		expect.NoError(t, err)
		first, err1 := registry.New("a", a)
		second, err2 := registry.New("b", b)
		expect.NoError(t, errors.Join(err1, err2))
		fa, fb := &fixture{Compartment: first, t: t}, &fixture{Compartment: second, t: t}
		test(t, fa, fb)
		fa.callers.Wait()
		fb.callers.Wait()
		for _, s := range []hull.Stats{fa.Stats(), fb.Stats()} {
			expect.Equal(t, "slots in use at the end", s.InFlight+s.Lent+s.Borrowed, 0)
		}
	})
}

func TestQueueSheddingExemptsHealthyCompartmentsAndCriticalCalls(t *testing.T) {
	runWithTwoCompartments(t, hull.Shed{Queue: 20}, newFixedConfig(1, 100), newFixedConfig(1, 100), func(t *testing.T, hung, healthy *fixture) {
		hung.startCalls(17, succeedAfter(100*ms))
		requireRefusal(t, hung.doWithContext(hull.WithPriority(t.Context(), hull.Background), succeed), hull.ReasonShed)
		hung.startCalls(4, succeedAfter(100*ms))
		requireRefusal(t, hung.do(succeed), hull.ReasonShed)
		expect.Equal(t, "waiters", hung.Stats().Queued, 20)

		errs := healthy.startCalls(4, succeedAfter(ms))
		for range 4 {
			expect.NoError(t, <-errs)
		}
		expect.NoError(t, hung.doWithContext(hull.WithPriority(t.Context(), hull.Critical), succeed))
	})
}

var (
	lender   = hull.Config{Bulkhead: hull.Bulkhead{Limit: 8, Lend: 5}}
	borrower = hull.Config{Timeout: 2 * time.Second, Bulkhead: hull.Bulkhead{Limit: 2, Queue: 1000, MaxWait: time.Minute, Borrow: 10}, Deadline: time.Minute}
)

func TestBorrowerUsesAndReturnsAllLentSlots(t *testing.T) {
	runWithTwoCompartments(t, hull.Shed{}, lender, borrower, func(t *testing.T, owner, busy *fixture) {
		busy.startCalls(900, succeedAfter(20*ms))
		time.Sleep(110 * ms)
		expect.Equal(t, "borrower's calls in flight", busy.Stats().InFlight, 7)
		expect.Equal(t, "lent", owner.Stats().Lent, 5)

		owner.startCalls(3, succeedAfter(time.Second))
		requireRefusal(t, owner.do(succeed), hull.ReasonFull)
		time.Sleep(20 * ms)
		owner.startCalls(5, succeedAfter(time.Second))
		expect.Equal(t, "owner's calls in flight", owner.Stats().InFlight, 8)
		expect.Equal(t, "borrower's calls in flight", busy.Stats().InFlight, 2)

		time.Sleep(1100 * ms)
		expect.Equal(t, "borrowed once the owner is idle again", busy.Stats().Borrowed, 5)
	})
}

func TestHungCompartmentStopsBorrowing(t *testing.T) {
	runWithTwoCompartments(t, hull.Shed{}, lender, borrower, func(t *testing.T, owner, hung *fixture) {
		hung.repeat(100, succeedAfter(20*ms))
		for at := time.Duration(0); at < 8*time.Second; at += 10 * ms {
			hung.startCalls(1, hang)
			errs := owner.startCalls(3, succeedAfter(10*ms))
			expect.Equal(t, "latency of the owner's unlent slots", measureTime(func() { expect.NoError(t, errors.Join(<-errs, <-errs, <-errs)) }), 10*ms)
			if at > 2200*ms {
				expect.Equal(t, "borrowed after the first timeouts", hung.Stats().Borrowed, 0)
			}
		}
	})
}

func TestQueueThatGrowsOnlyBecauseTheLimitFallsShedsNobody(t *testing.T) {
	runWithFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Max: 900, Queue: 900}}, func(t *testing.T, f *fixture) {
		end := time.Now().Add(8 * time.Second)
		for range 900 {
			time.Sleep(100 * time.Microsecond)
			f.callers.Go(func() {
				for time.Now().Before(end) && f.do(succeedAfter(100*ms)) == nil { //nolint:revive // each waits for its response
				}
			})
		}
		for limit := 900; limit > 30; limit-- {
			time.Sleep(5 * ms)
			expect.NoError(t, f.Update(hull.Config{Bulkhead: hull.Bulkhead{Max: limit, Queue: 900}}))
		}
		f.callers.Wait()
		expect.Equal(t, "refused", f.Stats().Refused, hull.Refusals{})
	})
}

func TestEarlierCancellationsDoNotStarveWaiters(t *testing.T) {
	runWithFixture(t, hull.Config{Bulkhead: hull.Bulkhead{Max: 2, Queue: 100}}, func(t *testing.T, f *fixture) {
		f.start(40, func() error { return f.cancelAfter(100*ms, succeedAfter(10*ms)) })
		time.Sleep(time.Second)
		end := time.Now().Add(15 * time.Second)
		f.start(40, func() (err error) {
			for err == nil && time.Now().Before(end) {
				err = f.do(succeedAfter(10 * ms))
			}
			return err
		})
		f.callers.Wait()
		expect.Equal(t, "refused", f.Stats().Refused, hull.Refusals{})
	})
}

func TestSuddenOverloadIsServedThoughCallersStateNoDeadline(t *testing.T) {
	for seed := range uint64(3) {
		runWithFixture(t, hull.Config{}, func(t *testing.T, f *fixture) {
			service := fakeservice.New(fakeservice.Behaviour{Workers: 20, Latency: 20 * ms, Sigma: 0.5}, seed)
			stream := loadgen.Stream{Rate: loadgen.ConstantRate(500), Duration: 3 * time.Second, Deadline: 250 * ms, Seed: seed}
			stream.Send = func(client context.Context) int {
				connection, disconnect := context.WithCancel(t.Context())
				defer disconnect()
				defer context.AfterFunc(client, disconnect)()
				status, _ := hull.Do(connection, f.Compartment, func(ctx context.Context) (int, error) {
					response := make(chan int, 1)
					go func() { response <- service.Work(context.WithoutCancel(ctx)) }()
					select {
					case status := <-response:
						return status, nil
					case <-ctx.Done():
						return 0, ctx.Err()
					}
				}, hull.Ingress())
				return status
			}
			stream.Run(t.Context())
			stream.Rate, stream.Duration = loadgen.ConstantRate(3000), 2*time.Second
			expect.Between(t, "served of a possible 2000", len(stream.Run(t.Context()).With(http.StatusOK)), 1700, 2300)
		})
	}
}
