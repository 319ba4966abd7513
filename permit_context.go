package hull

import (
	"context"
	"time"

	"github.com/watertight-go/hull/internal/ctxcancel"
)

// attemptContext is a Permit seen as a context. Unlike context.WithTimeout it
// has no timer, and it makes a channel and hooks into its parent only if asked
// for Done.
type attemptContext Permit

type permitKey struct{}

// PermitFrom returns the permit of the innermost attempt that ctx derives from, or nil.
func PermitFrom(ctx context.Context) *Permit {
	p, _ := ctx.Value(permitKey{}).(*Permit)
	return p
}

func (x *attemptContext) Value(key any) any {
	switch key.(type) {
	case permitKey:
		return (*Permit)(x)
	case metadataKey:
		if in := (*Permit)(x).findInbound(); in != nil {
			return &in.metadata
		}
	}
	return x.parent.Value(key)
}

// Deadline includes the attempt's timeout unless Hold or a slow request body may lift
// that. context.WithTimeout starts no timer if its parent reports an earlier deadline.
func (x *attemptContext) Deadline() (time.Time, bool) {
	inherited, ok := x.parent.Deadline()
	if (*Permit)(x).fixDeadlineMode(deadlineReported) == deadlineOmitted {
		return inherited, ok
	}
	if own := x.compartment.epoch.Add(x.initialDeadline); !ok || own.Before(inherited) {
		return own, true
	}
	return inherited, true
}

// fixDeadlineMode sets deadlineReported or deadlineOmitted, unless one is set, and returns the one in force.
func (p *Permit) fixDeadlineMode(mode uint32) uint32 {
	for {
		bits := p.atomicFlags.Load()
		if fixed := bits & (deadlineReported | deadlineOmitted); fixed != 0 {
			return fixed
		}
		p.atomicFlags.CompareAndSwap(bits, bits|mode)
	}
}

// readReportedDeadline returns initialDeadline if the context has reported it, and otherwise never.
func (p *Permit) readReportedDeadline() time.Duration {
	if p.atomicFlags.Load()&deadlineReported == 0 {
		return never
	}
	return p.initialDeadline
}

// ResponseDeadline returns the time by which work under ctx must respond: the earlier
// of ctx.Deadline and the timeout of the [Streaming] attempt that would cancel ctx.
// Unlike Deadline, the result moves while a request body arrives, and after [Permit.Hold].
func ResponseDeadline(ctx context.Context) (time.Time, bool) {
	deadline, ok := ctx.Deadline()
	p := PermitFrom(ctx)
	if p == nil {
		return deadline, ok
	}
	var shift time.Duration
	if bits := p.atomicFlags.Load(); bits&timeoutLifted != 0 {
		return deadline, ok
	} else if bits&timeoutRestarted != 0 {
		p.lockOwner()
		shift = p.readDeadlineExtensionLocked()
		p.unlock()
	}
	if own := p.compartment.epoch.Add(p.initialDeadline + shift); (!ok || own.Before(deadline)) && ctxcancel.IsCanceledBy(ctx, p.Context()) {
		return own, true
	}
	return deadline, ok
}

func (x *attemptContext) Err() error {
	bits := x.atomicFlags.Load()
	if bits&contextEnded == 0 {
		if x.parent.Err() == nil {
			return nil
		}
		x.endWithParent()
		bits = x.atomicFlags.Load()
	}
	if bits&doneIsClaimed != 0 {
		<-x.makeDone() // which is closed just after the bit is set
	}
	if bits&contextExpired != 0 {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

func (x *attemptContext) Done() <-chan struct{} {
	bits := x.atomicFlags.Load()
	if bits&doneIsSet != 0 {
		return x.done
	}
	if bits&contextEnded == 0 && x.parent.Done() != nil {
		x.loadHooks()
	}
	return x.makeDone()
}

// Hooks lets Hull's own code follow the context with no channel.
func (x *attemptContext) Hooks() *ctxcancel.Set { return &x.loadHooks().children }

// AfterFunc lets package context derive children without a goroutine each.
func (x *attemptContext) AfterFunc(f func()) (stop func() bool) { return x.Hooks().AfterFunc(f) }
