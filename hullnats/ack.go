package hullnats

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull"
)

// maxAckBacklog bounds the handled messages that wait for the previous batch to be confirmed. Beyond
// it workers block, which stops the pulls. It is the server's default MaxAckPending.
const maxAckBacklog = 1000

// acker acknowledges messages. Successes that end during one round trip share the next.
type acker struct {
	config    Config
	unacked   *unackedSet
	succeeded chan *delivery
	sender    sync.WaitGroup
}

func startAcker(ctx context.Context, config Config, unacked *unackedSet) *acker {
	a := &acker{config: config, unacked: unacked, succeeded: make(chan *delivery, maxAckBacklog)}
	a.sender.Go(func() {
		var batch []*delivery
		for first := range a.succeeded {
			batch = append(batch[:0], first)
			for range len(a.succeeded) {
				batch = append(batch, <-a.succeeded)
			}
			a.sendBatch(ctx, batch)
			clear(batch)
		}
	})
	return a
}

// close returns when every success has been confirmed or reported, so that the program may exit.
func (a *acker) close() {
	close(a.succeeded)
	a.sender.Wait()
}

// acknowledge tells the server the result of a handler.
func (a *acker) acknowledge(d *delivery, result error) {
	if result == nil {
		a.succeeded <- d
		return
	}
	a.unacked.remove(d)
	msg := d.Value
	if errors.Is(result, hull.ErrRefused) {
		a.reportError(msg, msg.Nak()) // shutting down: another replica need not wait out AckWait
		return
	}
	a.config.OnError(msg, result)
	a.reportError(msg, msg.NakWithDelay(a.config.RedeliverAfter))
}

// sendBatch asks for a confirmation only of the last acknowledgement, since the server processes
// those of one consumer in order.
func (a *acker) sendBatch(ctx context.Context, batch []*delivery) {
	a.unacked.remove(batch...)
	// DoubleAck would send nothing for a message that its handler has acknowledged. InProgress detects one.
	for len(batch) > 1 && errors.Is(batch[len(batch)-1].Value.InProgress(), jetstream.ErrMsgAlreadyAckd) {
		batch = batch[:len(batch)-1]
	}
	last, sent := batch[len(batch)-1], batch[:0]
	for _, d := range batch[:len(batch)-1] {
		if err := d.Value.Ack(); err == nil {
			sent = append(sent, d)
		} else {
			a.reportError(d.Value, err)
		}
	}
	if err := last.Value.DoubleAck(ctx); err != nil {
		for _, d := range append(sent, last) {
			a.reportError(d.Value, err)
		}
	}
}

func (a *acker) reportError(msg jetstream.Msg, err error) {
	if err != nil && !errors.Is(err, jetstream.ErrMsgAlreadyAckd) {
		a.config.OnError(msg, fmt.Errorf("acknowledging: %w", err))
	}
}
