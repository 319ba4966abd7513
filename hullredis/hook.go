package hullredis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
	"github.com/watertight-go/hull/internal/spi"
)

// AddHook makes each command, pipeline and transaction of client one call through c. Call it before client is
// shared among goroutines. Hull never repeats a command; the client's own MaxRetries apply within the timeout.
//
// go-redis ignores a context's deadline unless ContextTimeoutEnabled is set, so AddHook sets it on a *redis.Client.
// A cluster client or a ring has copied its options to its nodes, so it is an error if it was created without.
func AddHook(c *hull.Compartment, client redis.UniversalClient) error {
	if err := enableContextTimeout(client); err != nil {
		return err
	}
	client.AddHook(&hook{compartment: c})
	return nil
}

func enableContextTimeout(client redis.UniversalClient) error {
	var isEnabled bool
	switch client := client.(type) {
	case interface{ Options() *redis.Options }:
		if options := client.Options(); !options.ContextTimeoutEnabled {
			options.ContextTimeoutEnabled = true
		}
		return nil
	case interface{ Options() *redis.ClusterOptions }:
		isEnabled = client.Options().ContextTimeoutEnabled
	case interface{ Options() *redis.RingOptions }:
		isEnabled = client.Options().ContextTimeoutEnabled
	default:
		return fmt.Errorf("hullredis: AddHook takes a *redis.Client, *redis.ClusterClient or *redis.Ring, but client is a %T", client)
	}
	if !isEnabled {
		return fmt.Errorf("hullredis: the %T would ignore timeouts; set ContextTimeoutEnabled in its options", client)
	}
	return nil
}

// hook runs commands on the caller's goroutine, and lets the socket's deadline end them. Leaving one
// behind on another goroutine would race with the caller on the command and its arguments.
type hook struct{ compartment *hull.Compartment }

// inCallKey marks the context of a call, since the commands that set up its connection pass through the hook too.
type inCallKey struct{ hook *hook }

func (h *hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		if ctx.Value(inCallKey{h}) != nil {
			return next(ctx, command)
		}
		return h.run(ctx, describeCommand(command), func(ctx context.Context) error { return next(ctx, command) })
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if ctx.Value(inCallKey{h}) != nil {
			return next(ctx, commands)
		}
		isAdmitted := false
		err := h.run(ctx, describePipeline(commands), func(ctx context.Context) error {
			isAdmitted = true
			return next(ctx, commands)
		})
		for _, command := range commands {
			// Or a command would report an empty success, or the socket's error without the timeout that caused it.
			if own := command.Err(); !isAdmitted || own != nil && !isReply(own) && errors.Is(err, own) {
				command.SetErr(err)
			}
		}
		return err
	}
}

func (h *hook) run(ctx context.Context, r request, send func(context.Context) error) error {
	ctx = context.WithValue(ctx, inCallKey{h}, true)
	if r.admission == admitAlways {
		return h.sendWithTimeout(ctx, r, send)
	}
	info := adapter.WithInfo(&spi.CallInfo{Operation: r.operation})
	if r.admission == admitAsStream {
		return h.runAsStream(ctx, r, send, info)
	}
	_, err := hull.Call[struct{}]{
		Attempt:  func(ctx context.Context) (struct{}, error) { return struct{}{}, awaitExpiry(ctx, send(ctx)) },
		Classify: func(_ struct{}, err error) hull.Verdict { return h.classify(err) },
	}.Do(ctx, h.compartment, info)
	return err
}

// runAsStream holds a slot whose duration is no evidence of an overload.
func (h *hook) runAsStream(ctx context.Context, r request, send func(context.Context) error, info hull.Option) error {
	permit, err := h.compartment.Acquire(ctx, info)
	if err != nil {
		return err
	}
	verdict := hull.Verdict{Outcome: hull.Failure} // if send panics
	defer func() { permit.ReleaseAs(verdict) }()
	spi.PermitOf(permit).ExcludeLatency()
	permit.Hold(nil)
	err = h.sendWithTimeout(ctx, r, send)
	if verdict = h.classify(err); err != nil && ctx.Err() != nil {
		verdict = hull.Verdict{Outcome: hull.Ignored}
	}
	return err
}

// sendWithTimeout adds the time for which r may block to the timeout. If that is unset, the client's own timeouts apply.
func (h *hook) sendWithTimeout(ctx context.Context, r request, send func(context.Context) error) error {
	if timeout := h.compartment.Config().Timeout; timeout > 0 && r.blockTime != blockForever {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.blockTime+timeout)
		defer cancel()
	}
	return awaitExpiry(ctx, send(ctx))
}

// awaitExpiry attributes a socket's timeout to the deadline of ctx, whose own timer may fire slightly later.
func awaitExpiry(ctx context.Context, err error) error {
	if err == nil || isReply(err) {
		return err
	}
	if deadline, ok := ctx.Deadline(); !ok || time.Now().Before(deadline) {
		return err
	}
	if <-ctx.Done(); errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
