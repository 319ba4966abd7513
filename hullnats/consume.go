// Package hullnats processes the messages of a NATS JetStream consumer as fast as a compartment
// admits them. The backlog stays in the stream, where other replicas can pull it, and a message is
// acknowledged only after its handler succeeds.
package hullnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/consumer"
)

const (
	// pullWait is the expiry of a pull, and so how long an idle Consume takes to return. A pull is
	// never cancelled, since that could lose a message in transit until AckWait.
	pullWait = time.Second

	// keepAlivesPerThreshold lets two pulls be lost within a consumer's InactiveThreshold.
	keepAlivesPerThreshold = 4
	// keepAliveWait is the expiry of a keep-alive pull. It is short because it delays the next real pull.
	keepAliveWait = 10 * time.Millisecond

	pullRetryDelay        = time.Second
	defaultRedeliverAfter = 5 * time.Second
)

// ErrPanicked matches the failure of a handler that panicked, whose text has the value and stack.
var ErrPanicked = consumer.ErrPanicked

// Config describes one kind of message. Its functions are called concurrently.
type Config struct {
	// Handle processes a message, under the compartment's timeout. It is required. If it
	// returns nil the message is acknowledged, and otherwise redelivered. It may
	// call Term on a message that can never succeed.
	Handle func(context.Context, jetstream.Msg) error

	// OnError is called for each handler that failed, timed out or panicked, each
	// acknowledgement that failed and, with a nil message, each pull that failed.
	// The default logs to [slog.Default].
	OnError func(jetstream.Msg, error)

	// RedeliverAfter is the delay before a failed message is redelivered. The default is 5s.
	RedeliverAfter time.Duration

	// Options apply to every call; [hull.Idempotent] allows retries within one delivery.
	Options []hull.Option
}

// Consume handles the messages of a pull consumer with explicit acknowledgement.
// Give each kind of message a consumer and a compartment of its own.
//
// When ctx ends it stops pulling, lets running handlers finish, and returns nil.
// It returns an error if the consumer is unsuitable or deleted, or the connection
// is closed permanently. After any other error it pulls again.
func Consume(ctx context.Context, c *hull.Compartment, source jetstream.Consumer, config Config) error {
	if err := validate(c, source, config); err != nil {
		return err
	}
	config.RedeliverAfter = cmp.Or(config.RedeliverAfter, defaultRedeliverAfter)
	if config.OnError == nil {
		config.OnError = func(_ jetstream.Msg, err error) {
			slog.Error("hullnats: message processing failed", "compartment", c.Name(), "error", err)
		}
	}
	p := newPuller(ctx, c, source, config)
	defer p.close()
	for {
		freeSlots := p.waitForFreeSlots(ctx)
		if ctx.Err() != nil {
			return nil
		}
		err := p.pull(freeSlots)
		if err == nil {
			continue
		}
		if cause := p.findPermanentError(ctx, err); cause != nil {
			return fmt.Errorf("hullnats: consumer %q: %w", p.settings.Name, cause)
		}
		config.OnError(nil, fmt.Errorf("pulling: %w", err))
		select {
		case <-time.After(pullRetryDelay):
		case <-ctx.Done():
		}
	}
}

func validate(c *hull.Compartment, source jetstream.Consumer, config Config) error {
	switch {
	case c == nil:
		return errors.New("hullnats: a compartment is required")
	case source == nil:
		return errors.New("hullnats: a consumer is required")
	case config.Handle == nil:
		return errors.New("hullnats: Config.Handle is required")
	case config.RedeliverAfter < 0:
		return fmt.Errorf("hullnats: Config.RedeliverAfter is %v, and must not be negative", config.RedeliverAfter)
	}
	if info := source.CachedInfo(); info == nil || info.Config.AckPolicy != jetstream.AckExplicitPolicy {
		return errors.New("hullnats: the consumer needs AckExplicitPolicy, or unfinished work would count as done")
	}
	return nil
}

type puller struct {
	consumer jetstream.Consumer
	settings jetstream.ConsumerConfig
	unacked  *unackedSet
	acker    *acker
	workers  *consumer.Pool[*delivery]
}

// newPuller returns a puller that must be closed. The end of ctx stops only the retries of refused calls.
func newPuller(ctx context.Context, c *hull.Compartment, source jetstream.Consumer, config Config) *puller {
	detachedCtx := context.WithoutCancel(ctx)
	p := &puller{consumer: source, settings: source.CachedInfo().Config}
	p.unacked = startUnackedSet(computeProgressInterval(&p.settings))
	p.acker = startAcker(detachedCtx, config, p.unacked)
	p.workers = consumer.New(consumer.Config[*delivery]{
		Compartment: c,
		Options:     config.Options,
		Handle:      func(ctx context.Context, d *delivery) error { return config.Handle(ctx, d.Value) },
		HandlerCtx:  detachedCtx,
		Done:        p.acker.acknowledge,
		RetryCtx:    ctx,
	})
	return p
}

// close waits for the handlers and their acknowledgements.
func (p *puller) close() {
	<-p.workers.Close()
	p.acker.close()
	p.unacked.close()
}

// waitForFreeSlots returns how many messages the compartment can admit. It returns zero once ctx
// has ended, or when a keep-alive pull is needed to stay within InactiveThreshold.
func (p *puller) waitForFreeSlots(ctx context.Context) int {
	if threshold := p.settings.InactiveThreshold; threshold > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, threshold/keepAlivesPerThreshold)
		defer cancel()
	}
	return p.workers.WaitForFreeSlots(ctx)
}

// pull requests up to freeSlots messages, and starts each as it arrives. If freeSlots is zero it
// only keeps the consumer active.
func (p *puller) pull(freeSlots int) (err error) {
	var batch jetstream.MessageBatch
	wait := min(pullWait, cmp.Or(p.settings.MaxRequestExpires, pullWait))
	switch {
	case freeSlots > 0:
		batch, err = p.consumer.Fetch(min(freeSlots, cmp.Or(p.settings.MaxRequestBatch, freeSlots)), jetstream.FetchMaxWait(wait))
	case p.settings.MaxRequestBatch == 0: // no message fits in one byte
		batch, err = p.consumer.FetchBytes(1, jetstream.FetchMaxWait(min(wait, keepAliveWait)))
	case p.workers.IsIdle(): // FetchBytes would exceed MaxRequestBatch, so take one message and hold it
		batch, err = p.consumer.Fetch(1, jetstream.FetchMaxWait(wait))
	default: // the server keeps a consumer that has a message in progress
		return nil
	}
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		p.workers.Start(p.unacked.add(msg))
	}
	return batch.Error()
}

// findPermanentError returns the error that makes every later pull fail, or nil if err is transient.
func (p *puller) findPermanentError(ctx context.Context, err error) error {
	if errors.Is(err, nats.ErrNoResponders) { // deleted, or its server is restarting
		_, err = p.consumer.Info(ctx)
	}
	for _, permanent := range []error{
		nats.ErrConnectionClosed, jetstream.ErrConsumerDeleted, jetstream.ErrConsumerNotFound, jetstream.ErrStreamNotFound,
	} {
		if errors.Is(err, permanent) {
			return err
		}
	}
	return nil
}
