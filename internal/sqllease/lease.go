// Package sqllease ties a compartment's slot to a database connection, for hullsql and hullpgx.
//
// The first statement on a connection is a call, which may be refused or retried (step.go). If it succeeds,
// the slot and the connection stay together as a Lease, on which later statements run (statement.go).
package sqllease

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/apperror"
	"github.com/watertight-go/hull/internal/spi"
)

var errIdleTimeout = fmt.Errorf("hull: the database connection was closed by the idle timeout: %w", context.DeadlineExceeded)

// CancelTimeout bounds the wait for a cancelled query. It is slightly over the 15 s after which pgx stops waiting.
const CancelTimeout = 20 * time.Second

// Disposal is what happens to the connection of a lease that ends.
type Disposal uint8

// The disposals.
const (
	Reuse   Disposal = iota // unless it is broken
	Discard                 // it is idle, and must be closed
	Abort                   // another goroutine may be using it
)

// Conn is a connection from a pool.
type Conn interface {
	// Return gives the connection back. If the server may still be running its query,
	// stopped is closed when the query has ended; otherwise it is nil.
	Return(Disposal) (stopped <-chan struct{})
}

// Source is a pool behind a compartment.
type Source[C Conn] struct {
	Compartment *hull.Compartment
	Connect     func(context.Context) (C, error)
	Classify    func(error) hull.Verdict

	operations operationCache
}

// Lease is a slot together with a connection.
type Lease[C Conn] struct {
	Conn   C
	Permit *hull.Permit

	// InReadOnlyTx is set at the caller's request, so a rejected write is the caller's error.
	InReadOnlyTx atomic.Bool

	source    *Source[C]
	ctx       context.Context
	cancel    context.CancelFunc
	failed    atomic.Bool
	ended     atomic.Bool
	onStandby atomic.Bool // a write was rejected; a new connection may reach the new primary
}

func newLease[C Conn](ctx context.Context, source *Source[C]) (*Lease[C], error) {
	conn, err := source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l := &Lease[C]{Conn: conn, Permit: hull.PermitFrom(ctx), source: source}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return l, nil
}

// Context ends with the lease, and not with the context of its first statement.
func (l *Lease[C]) Context() context.Context { return l.ctx }

// RecordError records err, an error after the lease's first statement, and returns the error for
// the caller.
func (l *Lease[C]) RecordError(callerCtx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case spi.PermitOf(l.Permit).IdleTimedOut():
		return errIdleTimeout
	case callerCtx.Err() != nil:
		return callerCtx.Err()
	case l.InReadOnlyTx.Load() && apperror.IsReadOnlyError(err):
	case l.source.Classify(err).Outcome == hull.Failure:
		l.failed.Store(true)
		l.detectStandby(err)
	}
	return hideBadConn(err)
}

// hideBadConn removes driver.ErrBadConn from the chain of err, so that database/sql does not retry
// outside the retry budget.
func hideBadConn(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return errors.New("hullsql: " + err.Error())
	}
	return err
}

func (l *Lease[C]) detectStandby(err error) {
	if apperror.IsReadOnlyError(err) {
		l.onStandby.Store(true)
	}
}

// Release ends a lease whose rows and transaction are closed. Later calls do nothing.
func (l *Lease[C]) Release() { l.end(spi.PermitOf(l.Permit).IdleTimedOut()) }

// Close ends a lease that may be in use. The idle timeout calls it.
func (l *Lease[C]) Close() error {
	l.end(true)
	return nil
}

func (l *Lease[C]) end(inUse bool) {
	if l.ended.Swap(true) {
		return
	}
	var verdict hull.Verdict
	if l.failed.Load() {
		verdict.Outcome = hull.Failure
	} else if inUse {
		verdict.Outcome = hull.Ignored
	}
	stopped := l.returnConn(inUse)
	if stopped == nil {
		l.Permit.ReleaseAs(verdict)
		return
	}
	go func() {
		waitForQueryStop(stopped)
		l.Permit.ReleaseAs(verdict)
	}()
}

func (l *Lease[C]) returnConn(inUse bool) (stopped <-chan struct{}) {
	l.cancel()
	switch {
	case inUse:
		return l.Conn.Return(Abort)
	case l.onStandby.Load():
		return l.Conn.Return(Discard)
	}
	return l.Conn.Return(Reuse)
}

// waitForQueryStop delays freeing a slot, since pgx cancels a query in the background
// and the next query would otherwise start beside it.
func waitForQueryStop(stopped <-chan struct{}) {
	if stopped == nil {
		return
	}
	select {
	case <-stopped:
	case <-time.After(CancelTimeout):
	}
}
