package hullnats

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

// unconfirmedMsg is a message whose server never responds.
type unconfirmedMsg struct {
	jetstream.Msg
	index   int
	isAcked bool
}

func (m *unconfirmedMsg) InProgress() error { return m.Ack() }

func (m *unconfirmedMsg) Ack() error {
	if m.isAcked {
		return jetstream.ErrMsgAlreadyAckd
	}
	return nil
}

func (m *unconfirmedMsg) DoubleAck(context.Context) error {
	if err := m.Ack(); err != nil {
		return err
	}
	return context.DeadlineExceeded
}

func TestMissingConfirmationIsReportedForTheWholeBatch(t *testing.T) {
	var reported []int
	a := &acker{unacked: &unackedSet{}, config: Config{OnError: func(msg jetstream.Msg, err error) {
		expect.ErrorIs(t, err, context.DeadlineExceeded)
		reported = append(reported, msg.(*unconfirmedMsg).index)
	}}}
	var batch []*delivery
	for index, isAcked := range []bool{false, true, false, false, true, true} {
		batch = append(batch, a.unacked.add(&unconfirmedMsg{index: index, isAcked: isAcked}))
	}
	a.sendBatch(t.Context(), batch)
	expect.Equal(t, "reported messages", fmt.Sprint(reported), "[0 2 3]")
	expect.Equal(t, "messages kept in progress", a.unacked.deliveries.Len(), 0)
}
