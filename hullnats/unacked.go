package hullnats

import (
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-go/hull/internal/list"
)

// delivery is a message in an unackedSet.
type delivery = list.Node[jetstream.Msg]

// unackedSet sends InProgress for the messages that this process holds, to prevent their redelivery.
// It has at most one for each slot, and those that wait in the acker.
type unackedSet struct {
	closed chan struct{} // unbuffered

	mu         sync.Mutex
	deliveries list.List[jetstream.Msg]
}

// computeProgressInterval returns a third of the ack timeout, so that one InProgress may be lost.
// BackOff, if set, replaces AckWait.
func computeProgressInterval(settings *jetstream.ConsumerConfig) time.Duration {
	wait := settings.AckWait
	if len(settings.BackOff) > 0 {
		wait = slices.Min(settings.BackOff)
	}
	return max(wait/3, time.Millisecond)
}

func startUnackedSet(progressInterval time.Duration) *unackedSet {
	s := &unackedSet{closed: make(chan struct{})}
	go func() {
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-ticks:
				s.sendProgress()
			case <-s.closed:
				return
			}
		}
	}()
	return s
}

func (s *unackedSet) close() { s.closed <- struct{}{} }

func (s *unackedSet) add(msg jetstream.Msg) *delivery {
	d := &delivery{Value: msg}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliveries.PushBack(d)
	return d
}

func (s *unackedSet) remove(deliveries ...*delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deliveries {
		s.deliveries.Remove(d)
	}
}

// sendProgress keeps the lock, since an InProgress after remove would replace the delay of a Nak.
func (s *unackedSet) sendProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := range s.deliveries.All() {
		_ = d.Value.InProgress() // at worst, the message is delivered again
	}
}
