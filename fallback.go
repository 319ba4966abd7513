package hull

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/watertight-go/hull/internal/spi"
)

// fallbackCounts are atomic, so that a cached refusal with a fallback takes no lock of its compartment.
type fallbackCounts struct{ served, failed, refused atomic.Uint64 }

// config has no breaker, since nothing comes after a fallback.
func (f Fallback) config() Config {
	return Config{Timeout: f.Timeout, Bulkhead: Bulkhead{Limit: f.Limit}, Breaker: Breaker{Off: true}, Retry: Retry{Attempts: 1}}
}

// loadFallbackCompartment is made on first use, since most compartments have no fallback. A group's keys share one.
func (c *Compartment) loadFallbackCompartment() *Compartment {
	c = c.findSettingsOwner()
	if fallback := c.fallback.Load(); fallback != nil {
		return fallback
	}
	c.mu.Lock()
	defer c.unlock()
	if c.fallback.Load() == nil {
		fallback := newCompartment(c.registry, c.name+" fallback", newSettings(c.config.Load().Fallback.config(), 0))
		fallback.isFallback = true
		c.fallback.Store(fallback)
	}
	return c.fallback.Load()
}

// runFallback replaces main, which is not a success, with the fallback's result.
func (call *Call[T]) runFallback(cs *callState, main *result[T]) {
	if errors.Is(cs.ctx.Err(), context.Canceled) {
		return
	}
	c, cause, fallbackFunc := cs.compartment, main.err, call.Fallback
	if info := cs.options.Info; cause == nil && info != nil && info.DescribeFailure != nil {
		cause = info.DescribeFailure.(spi.CauseFunc[T])(main.value)
	}
	fallback := Call[T]{
		Attempt: func(ctx context.Context) (T, error) { return fallbackFunc(ctx, cause) },
		Discard: call.Discard,
	}
	options := spi.CallOptions{Traits: cs.options.Traits & (spi.WalkAway | spi.Within | spi.Streaming), Within: cs.options.Within}
	if info := cs.options.Info; info != nil && info.HasHeaderTimeout && (!options.Has(spi.Within) || info.HeaderTimeout < options.Within) {
		options.Traits, options.Within = options.Traits|spi.Within, info.HeaderTimeout
	}
	if options.Has(spi.Within) {
		options.Within -= c.now() - cs.startTime - cs.deadlineExtension
	}
	counter := &c.fallbacks.failed
	defer func() { counter.Add(1) }()
	value, err := fallback.do(cs.ctx, c.loadFallbackCompartment(), options)
	switch {
	case err == nil:
		counter = &c.fallbacks.served
		call.discard(main)
		*main = result[T]{value: value}
		return
	case errors.Is(err, ErrRefused):
		counter = &c.fallbacks.refused
		err = errors.New(err.Error()) // errors.As must not find a RefusedError in a call that may have run
	}
	if main.err != nil {
		main.err = fmt.Errorf("%w; the fallback failed too: %w", cause, maskErrRefused(err))
	}
}
