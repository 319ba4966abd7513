// Package consumer is a worker pool that processes messages as fast as a compartment admits them.
// A refused message is retried after a pause, and does not fail.
//
// A queued message is granted once a free slot has been counted for it (slots.go). Workers take granted
// messages in FIFO order (worker.go), and run each as a call through the compartment (job.go).
package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/list"
	"github.com/watertight-go/hull/internal/spi"
)

// The errors of Submit.
var (
	ErrFull   = errors.New("consumer: the queue is full")
	ErrClosed = errors.New("consumer: the pool is closed")
)

// Config describes the work of a Pool. Its functions are called concurrently.
type Config[T any] struct {
	Compartment *hull.Compartment
	Options     []hull.Option

	// Handle processes a message, with a context derived from HandlerCtx.
	Handle     func(context.Context, T) error
	HandlerCtx context.Context

	// Done gets the result of each message that Abort has not returned. A refused call is retried
	// until RetryCtx ends; only then does the result match [hull.ErrRefused].
	Done     func(T, error)
	RetryCtx context.Context
}

// Pool is a queue and its workers. It is safe for concurrent use, and must be closed.
type Pool[T any] struct {
	config            Config[T]
	hasAsyncAttempts  bool          // an attempt may outlive its call
	messageFinished   chan struct{} // signals WaitForFreeSlots
	drained           chan struct{}
	markDrained       func()
	idleWorkerSignals sync.Cond

	mu           sync.Mutex
	queue        ring[T]
	grantedCount int    // the oldest messages of queue
	takenCount   uint64 // since New
	busyCount    int    // workers that have a message
	refusedCount int    // of those, the ones that are waiting to retry
	isClosed     bool

	workers   list.List[*job[T]] // the value is nil until a worker has a message
	idleCount int
	isWaking  bool // a worker has been signaled or created, and has not yet looked at queue

	isCounting bool        // a worker is in grantLocked
	isPaused   bool        // slots ran out, and no message has finished since
	pollTimer  *time.Timer // nil unless it is running
}

// New returns an empty pool, which has no goroutine yet.
func New[T any](config Config[T]) *Pool[T] {
	config.Options = slices.Clone(config.Options)
	p := &Pool[T]{config: config, messageFinished: make(chan struct{}, 1), drained: make(chan struct{})}
	p.markDrained = sync.OnceFunc(func() { close(p.drained) })
	p.idleWorkerSignals.L = &p.mu
	p.hasAsyncAttempts = slices.ContainsFunc(config.Options, func(option hull.Option) bool {
		options := spi.Option(option).Unwrap()
		return options.Has(spi.WalkAway | spi.Hedged)
	})
	return p
}

// Submit queues message until the compartment has a free slot, unless maxBacklog messages are waiting for one.
func (p *Pool[T]) Submit(message T, maxBacklog int) (err error) {
	p.mu.Lock()
	switch {
	case p.isClosed:
		err = ErrClosed
	case p.queue.length-p.grantedCount >= maxBacklog:
		err = ErrFull
	default:
		p.queue.push(message)
		p.wakeWorkerLocked()
	}
	p.mu.Unlock()
	return err
}

// Start runs message in a slot that WaitForFreeSlots has counted. The pool must not be closed.
func (p *Pool[T]) Start(message T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.push(message)
	p.grantedCount++
	p.wakeWorkerLocked()
}

// CountBacklog returns how many messages wait for a slot.
func (p *Pool[T]) CountBacklog() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.length - p.grantedCount
}

// IsIdle reports whether no message is queued or in progress.
func (p *Pool[T]) IsIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.length+p.busyCount == 0
}

// Close refuses new messages. The channel is closed once the queue is empty and every worker has ended.
func (p *Pool[T]) Close() (drained <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed, p.idleCount = true, 0
	p.idleWorkerSignals.Broadcast()
	p.checkDrainedLocked()
	return p.drained
}

// Abort removes the unfinished messages of a closed pool, and returns them oldest first. The
// interrupted ones have reached Handle, which may still be running. The unstarted ones never will.
func (p *Pool[T]) Abort() (unstarted, interrupted []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var jobs []*job[T]
	for worker := range p.workers.All() {
		if worker.Value != nil {
			jobs = append(jobs, worker.Value)
		}
	}
	slices.SortFunc(jobs, func(a, b *job[T]) int { return cmp.Compare(a.sequence, b.sequence) })
	for _, j := range jobs {
		switch j.end() {
		case jobUnstarted:
			unstarted = append(unstarted, j.message)
		case jobStarted:
			interrupted = append(interrupted, j.message)
		case jobEnded:
		}
	}
	for p.queue.length > 0 {
		unstarted = append(unstarted, p.queue.pop())
	}
	p.grantedCount = 0
	p.checkDrainedLocked()
	return unstarted, interrupted
}

func (p *Pool[T]) checkDrainedLocked() {
	if p.isClosed && p.queue.length == 0 && p.workers.Len() == 0 {
		if p.pollTimer != nil {
			p.pollTimer.Stop()
		}
		p.markDrained()
	}
}
