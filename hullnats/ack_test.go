package hullnats_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullnats"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestEveryAckIsConfirmedWhenConsumeReturns(t *testing.T) {
	t.Parallel()
	const messageCount = 5000
	b := newBroker(t)
	b.publish("mail", messageCount)
	c, err := hull.New("mail", hull.Config{})
	expect.NoError(t, err)
	js := b.connect()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var handledCount atomic.Uint64
	expect.NoError(t, hullnats.Consume(ctx, c, b.createConsumer(js, "mail", defaultSettings), hullnats.Config{
		OnError: func(_ jetstream.Msg, err error) { t.Error(err) },
		Handle: func(_ context.Context, msg jetstream.Msg) error {
			count := handledCount.Add(1)
			if count == messageCount/2 {
				cancel()
			}
			if count%3 == 0 { // so that some batches end in a message that needs no acknowledgement
				return msg.Term()
			}
			return nil
		},
	}))
	js.Conn().Close()
	expect.WaitUntil(t, "no message is unacknowledged", func() bool { return b.getInfo("mail").NumAckPending == 0 })
	expect.Equal(t, "deliveries", b.getInfo("mail").Delivered.Consumer, handledCount.Load())
}

func TestMessageIsNotAcknowledgedWithLaterOnes(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.publish("mail", 500)
	release := make(chan struct{})
	var callCount atomic.Int32
	b.consume(b.newCompartment(8), b.createConsumer(b.js, "mail", defaultSettings), hullnats.Config{Handle: func(context.Context, jetstream.Msg) error {
		if callCount.Add(1) == 1 {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return nil
	}})
	expect.WaitUntil(t, "only the blocked message is unacknowledged", func() bool {
		info := b.getInfo("mail")
		return info.NumPending == 0 && info.NumAckPending == 1
	})
	close(release)
	expect.Equal(t, "deliveries", b.waitForAcks("mail"), 500)
}

func TestEachFailedAckIsReported(t *testing.T) {
	t.Parallel()
	const messageCount = 20
	b := newBroker(t)
	b.publish("mail", messageCount)
	js, c, release := b.connect(), b.newCompartment(messageCount), make(chan struct{})
	var reportCount atomic.Int32
	config := newBlockingConfig(release)
	config.OnError = func(msg jetstream.Msg, err error) {
		if msg != nil {
			expect.ErrorIs(t, err, nats.ErrConnectionClosed)
			reportCount.Add(1)
		}
	}
	stop := b.consume(c, b.createConsumer(js, "mail", defaultSettings), config)
	b.waitForInFlight(c, messageCount)
	js.Conn().Close()
	close(release)
	_ = stop() // nil or ErrConnectionClosed, whichever Consume sees first
	expect.Equal(t, "reports", reportCount.Load(), messageCount)
}
