package hull

import (
	"context"
	"errors"
	"fmt"

	"github.com/watertight-go/hull/internal/defaults"
	"github.com/watertight-go/hull/internal/policy/ratelimit"
)

// WithCost sets what each call made with the context returned is charged to [Config.CostRate], such as
// an estimate of its LLM tokens. The default is 1, and a negative cost is 0. See [Permit.SetCost].
func WithCost(ctx context.Context, cost int) context.Context {
	derived := newMetadataContext(ctx)
	derived.metadata.extraCost = max(cost, 0) - 1
	return derived
}

func (m *callMetadata) readCost() int { return m.extraCost + 1 }

// attemptCost is what an attempt has been charged.
type attemptCost struct {
	keys   ratelimit.Keys
	amount int
}

// refundCostLocked returns the cost of an attempt that got its tokens and then no slot.
func (cs *callState) refundCostLocked() {
	if cs.chargedCost > 0 {
		cs.compartment.correctCostLocked(cs.now, cs.selectRateKeys(), -cs.chargedCost)
		cs.chargedCost = 0
	}
}

func (cs *callState) assignCostLocked(permit *Permit) {
	permit.extendLocked().cost = &attemptCost{cs.selectRateKeys(), cs.metadata.readCost()}
	cs.compartment.counts.CostCharged += uint64(cs.chargedCost)
	cs.chargedCost = 0
}

// SetCost replaces the attempt's cost, and charges or refunds the difference. It never waits, so
// it may leave a debt that delays later calls. It also works after the permit's release, and
// does nothing without a [Config.CostRate].
func (p *Permit) SetCost(cost int) {
	c := p.compartment
	now := c.now()
	p.lockOwner()
	defer p.unlock()
	if p.extension == nil || p.extension.cost == nil {
		return
	}
	charged, cost := p.extension.cost, min(max(cost, 0), defaults.MaxCost)
	change := cost - charged.amount
	charged.amount = cost
	c.counts.CostCharged += uint64(max(change, 0))
	c.counts.CostRefunded += uint64(max(-change, 0))
	c.correctCostLocked(now, charged.keys, change)
}

// ErrCostExceedsBurst matches the refusal of a call whose cost is above CostRate.Burst. No wait would admit it.
var ErrCostExceedsBurst = errors.New("hull: the call's cost exceeds CostRate.Burst")

type costError struct {
	refusal     *RefusedError
	cost, burst int
}

func (e *costError) Error() string {
	return fmt.Sprintf("hull: %q refused the call: its cost of %d exceeds CostRate.Burst of %d; raise the burst or split the call", e.refusal.Compartment, e.cost, e.burst)
}

func (e *costError) Unwrap() []error { return []error{ErrCostExceedsBurst, e.refusal} }
