package adaptive

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

const ms = time.Millisecond

// fixture drives a Limiter with evenly spaced calls to a FIFO dependency. Calls over the limit are refused.
type fixture struct {
	Limiter
	now      time.Duration
	baseline Baseline
	pending  []pendingCall // by end time

	workerFreeAt []time.Duration
	serviceTime  time.Duration
	deadline     time.Duration
	rejectsAbove int // zero for never
}

type pendingCall struct {
	endsAt time.Duration
	sample Sample
}

func newFixture(workerCount int) *fixture {
	f := &fixture{workerFreeAt: make([]time.Duration, workerCount), serviceTime: 20 * ms, deadline: time.Second}
	f.Configure(100_000, false)
	return f
}

// offer returns the calls a second that succeeded.
func (f *fixture) offer(perSecond int, duration time.Duration) (successRate float64) {
	for end := f.now + duration; f.now < end; f.now += time.Second / time.Duration(perSecond) {
		for len(f.pending) > 0 && f.pending[0].endsAt <= f.now {
			call := f.pending[0]
			f.pending = f.pending[1:]
			if f.Record(call.endsAt, &call.sample); call.sample.Result == Succeeded {
				successRate += 1 / duration.Seconds()
			}
			f.Track(call.endsAt, len(f.pending))
		}
		if f.Poll(f.now); len(f.pending) < f.Limit() {
			f.startCall()
		}
	}
	return successRate
}

func (f *fixture) startCall() {
	sample := Sample{Result: Rejected, Allowed: f.deadline, Concurrency: len(f.pending), Baseline: &f.baseline}
	if f.rejectsAbove == 0 || len(f.pending) < f.rejectsAbove {
		worker := slices.Index(f.workerFreeAt, slices.Min(f.workerFreeAt))
		f.workerFreeAt[worker] = max(f.workerFreeAt[worker], f.now) + f.serviceTime
		if sample.Result, sample.Latency = Succeeded, f.workerFreeAt[worker]-f.now; sample.Latency > f.deadline {
			sample.Result, sample.Latency = Late, f.deadline
		}
	}
	call := pendingCall{f.now + sample.Latency, sample}
	index, _ := slices.BinarySearchFunc(f.pending, call.endsAt+1, func(c pendingCall, at time.Duration) int { return int(c.endsAt - at) })
	f.pending = slices.Insert(f.pending, index, call)
	f.Track(f.now, len(f.pending))
}

func TestOverloadConvergesOnTheKneeAndEnds(t *testing.T) {
	f := newFixture(20)
	f.offer(500, 5*time.Second)
	expect.Equal(t, "state while healthy", f.state, steady)

	f.offer(3000, 2*time.Second)
	expect.Between(t, "successes a second", f.offer(3000, 5*time.Second), 980, 1001)
	expect.Equal(t, "state under overload", f.state, overloaded)
	expect.Between(t, "limit", f.Limit(), 20, 28)

	expect.Between(t, "successes a second afterwards", f.offer(500, time.Second), 495, 530)
	expect.Equal(t, "state afterwards", f.state, steady)
}

func TestColdOverloadFindsTheKnee(t *testing.T) {
	f := newFixture(20)
	f.offer(5000, 3*time.Second)
	expect.Between(t, "successes a second", f.offer(5000, 3*time.Second), 980, 1001)
	expect.Between(t, "limit", f.Limit(), 20, 36)
}

func TestSlowerWorkIsNotAnOverload(t *testing.T) {
	f := newFixture(1000)
	f.offer(500, 5*time.Second)
	f.serviceTime = 200 * ms
	for range 100 {
		f.offer(500, 100*ms)
		expect.Equal(t, "state", f.state, steady)
	}
	expect.Between(t, "successes a second", f.offer(500, time.Second), 499, 501)
	expect.Between(t, "relearned latency", f.baseLatency, 0.18, 0.22)
}

func TestLateCallsAtLowConcurrencyAreNotAnOverload(t *testing.T) {
	for seed := range uint64(50) {
		f, random := newFixture(100), rand.New(rand.NewPCG(seed, 0))
		f.serviceTime, f.deadline = 8*ms, 150*ms
		f.offer(25, 10*time.Second)
		for range 250 { // half of the calls now go to slow hosts, with a long tail
			if f.serviceTime = 8 * ms; random.IntN(2) == 0 {
				f.serviceTime = time.Duration(float64(80*ms) * math.Exp(random.NormFloat64()/2))
			}
			f.offer(25, 40*ms)
			expect.Equal(t, "state", f.state, steady)
		}
	}
}

func TestBaselineFollowsTheServiceTimeDuringAnOverload(t *testing.T) {
	for _, serviceTime := range []time.Duration{5 * ms, 60 * ms} {
		f := newFixture(20)
		f.offer(500, 5*time.Second)
		f.offer(6000, 2*time.Second)
		f.serviceTime = serviceTime
		f.offer(6000, 5*time.Second)
		capacity := 20 / serviceTime.Seconds()
		expect.Between(t, "successes a second", f.offer(6000, 2*time.Second), 0.95*capacity, 1.01*capacity)
		expect.Between(t, "limit", f.Limit(), 20, 40)
	}
}

func TestHangLeavesRoomForRecovery(t *testing.T) {
	f := newFixture(100_000 / 20)
	f.offer(200, 5*time.Second)
	f.serviceTime = 2 * time.Second
	f.offer(200, 15*time.Second)
	expect.Equal(t, "state", f.state, steady)
	expect.Between(t, "limit", f.Limit(), 200, math.MaxInt)
}

func TestRejectionsCapTheLimitUntilTheyEnd(t *testing.T) {
	f := newFixture(100)
	f.rejectsAbove = 10
	f.offer(200, 2*time.Second)
	f.offer(1500, 2*time.Second)
	expect.Between(t, "limit", f.Limit(), 10, 12)
	f.rejectsAbove = 0
	f.offer(1500, 2*time.Second)
	expect.Between(t, "successes a second", f.offer(1500, time.Second), 1490, 1510)
}

func TestLimitStaysWithinItsBoundsOnAnyResults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l Limiter
		var baseline Baseline
		maxLimit, now := rapid.IntRange(1, 2000).Draw(t, "maxLimit"), time.Duration(0)
		l.Configure(maxLimit, rapid.Bool().Draw(t, "passive"))
		durations := rapid.SampledFrom([]time.Duration{0, 1, ms, 30 * ms, time.Second, time.Hour})
		for range 60 {
			sample := Sample{Result(rapid.IntRange(0, 2).Draw(t, "result")), durations.Draw(t, "latency"), 1 + durations.Draw(t, "allowed"), rapid.IntRange(0, 50).Draw(t, "active"), &baseline}
			step := durations.Draw(t, "step")
			for range 10 {
				now += step
				l.Track(now, sample.Concurrency)
				l.Record(now, &sample)
				if l.Poll(now); l.Limit() < 1 || l.Limit() > maxLimit || math.IsNaN(l.limit) {
					t.Fatalf("limit = %v, enforced as %d, expected 1 to %d", l.limit, l.Limit(), maxLimit)
				}
			}
		}
	})
}

func TestLogLatencyIsCloseToTheLogarithm(t *testing.T) {
	for latency := time.Microsecond; latency < time.Hour; latency += latency / 7 {
		actual := computeLogLatency(latency) - computeLogLatency(0)
		expect.Between(t, "error", actual-math.Log(float64(latency+latencyFloor)/float64(latencyFloor)), -0.012, 0.012)
	}
}
