package consumer

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/watertight-go/hull"
)

type jobState uint32

const (
	jobEnded jobState = iota
	jobUnstarted
	jobStarted // it has reached the handler
)

// job is a message that a worker has taken. A worker reuses its job, so that a message costs no allocation.
type job[T any] struct {
	call  hull.Call[struct{}]
	state atomic.Uint32 // a jobState

	// Written with Pool.mu held.
	message  T
	sequence uint64
}

func (p *Pool[T]) newJob() *job[T] {
	j := new(job[T])
	j.call = newRecoveringCall(p.config.Compartment, func(ctx context.Context) error {
		if !j.start() {
			return context.Canceled
		}
		return p.config.Handle(ctx, j.message)
	})
	return j
}

func (j *job[T]) assign(message T, sequence uint64) {
	j.message, j.sequence = message, sequence
	j.state.Store(uint32(jobUnstarted))
}

// start reports whether an attempt may call the handler.
func (j *job[T]) start() bool {
	return j.state.CompareAndSwap(uint32(jobUnstarted), uint32(jobStarted)) || jobState(j.state.Load()) == jobStarted
}

// end returns the previous state. The one caller that does not get jobEnded must report the message.
func (j *job[T]) end() jobState { return jobState(j.state.Swap(uint32(jobEnded))) }

// runJob calls the handler until the compartment admits it, and passes the result to Done.
func (p *Pool[T]) runJob(j *job[T]) {
	result := errExited
	defer func() {
		if j.end() != jobEnded {
			p.config.Done(j.message, result)
		}
	}()
	for {
		_, err := j.call.Do(p.config.HandlerCtx, p.config.Compartment, p.config.Options...)
		refusal, refused := errors.AsType[*hull.RefusedError](err)
		// The refusal of a call nested in the handler is a RefusedError, but does not match ErrRefused.
		if !refused || !errors.Is(err, hull.ErrRefused) || !p.waitToRetry(refusal) {
			result = err
			return
		}
	}
}
