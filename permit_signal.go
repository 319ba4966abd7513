package hull

import (
	"context"
	"errors"
	"runtime"

	"github.com/watertight-go/hull/internal/ctxcancel"
)

// The end of an attempt's context is a bit in Permit.atomicFlags. The channel and the hooks are made only on demand.

// contextHooks are what a context needs only if its parent can end, or if it has children.
type contextHooks struct {
	children ctxcancel.Set
	inParent ctxcancel.Hook
}

// closedChannel is the Done of every context that ended before anyone asked for it.
var closedChannel = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// makeDone returns the context's one channel, which the first caller makes.
func (x *attemptContext) makeDone() <-chan struct{} {
	for {
		switch bits := x.atomicFlags.Load(); {
		case bits&doneIsSet != 0:
			return x.done
		case bits&doneIsClaimed != 0:
			runtime.Gosched() // another goroutine is between the two steps below
		case bits&contextEnded != 0:
			return closedChannel
		case x.atomicFlags.CompareAndSwap(bits, bits|doneIsClaimed):
			x.done = make(chan struct{})
			if x.atomicFlags.Or(doneIsSet)&contextEnded != 0 {
				close(x.done)
			}
			return x.done
		}
	}
}

// loadHooks ties the context to its parent, the first time that it is called.
func (x *attemptContext) loadHooks() *contextHooks {
	if hooks := x.hooks.Load(); hooks != nil {
		return hooks
	}
	hooks := &contextHooks{}
	if x.parent.Done() != nil && x.Err() == nil {
		hooks.inParent.Attach(x.parent, x.endWithParent)
	}
	if !x.hooks.CompareAndSwap(nil, hooks) {
		hooks.inParent.Detach()
		return x.hooks.Load()
	}
	if x.atomicFlags.Load()&contextEnded != 0 { // perhaps before hooks was set
		x.runHooks()
	}
	return hooks
}

func (x *attemptContext) runHooks() {
	if hooks := x.hooks.Load(); hooks.children.End() {
		hooks.inParent.Detach()
	}
}

func (x *attemptContext) endWithParent() {
	(*Permit)(x).end(errors.Is(x.parent.Err(), context.DeadlineExceeded))
}

// end ends the attempt's context, unless it has ended.
func (p *Permit) end(timedOut bool) {
	var cause uint32 = contextCanceled
	if timedOut {
		cause = contextExpired
	}
	for bits := p.atomicFlags.Load(); bits&contextEnded == 0; bits = p.atomicFlags.Load() {
		if p.atomicFlags.CompareAndSwap(bits, bits|cause) {
			if bits&doneIsSet != 0 {
				close(p.done)
			}
			if p.hooks.Load() != nil {
				(*attemptContext)(p).runHooks()
			}
			return
		}
	}
}
