// Package hullsql runs the statements of a *sql.DB through a compartment, as a bulkhead: one
// workload cannot take the connections of another. It imports no driver.
package hullsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/adapter"
	"github.com/watertight-go/hull/internal/sqllease"
)

// Option configures the handle that [Wrap] returns.
type Option func(*connector)

// WithClassifier replaces [Classify] and [hull.Config.Classify], for a driver whose errors have no SQLState method.
func WithClassifier(classify func(error) hull.Verdict) Option {
	return func(cn *connector) { cn.source.Classify = classify }
}

// maxIdleConns bounds the idle conn values that are kept to save allocations. They hold no real
// connection.
const maxIdleConns = 256

// Wrap returns a handle that does all its work through c, on the connections of
// pool. A slot is one connection, and lasts until the statement has ended, the
// rows are closed, the transaction has ended or the *sql.Conn is closed.
//
// Compartments may share a pool, if it can open as many connections as their
// limits add up to. Pool settings belong on pool. Closing the handle leaves pool open.
func Wrap(c *hull.Compartment, pool *sql.DB, options ...Option) *sql.DB {
	cn := &connector{pool: pool}
	cn.source.Compartment, cn.source.Connect = c, cn.acquirePoolConn
	cn.source.Classify = func(err error) hull.Verdict { return adapter.ApplyUserClassifier(c, err, Classify(err)) }
	for _, option := range options {
		option(cn)
	}
	db := sql.OpenDB(cn)
	db.SetMaxIdleConns(maxIdleConns)
	return db
}

// Idempotent marks the statements run with the returned context as idempotent, which allows
// retries. It has no effect inside a transaction.
func Idempotent(ctx context.Context) context.Context { return sqllease.WithIdempotent(ctx) }

// connector is the driver.Connector of a handle that Wrap returns.
type connector struct {
	source  sqllease.Source[*poolConn]
	pool    *sql.DB
	pgConns pgConnFinder
}

func (cn *connector) Connect(context.Context) (driver.Conn, error) { return &conn{connector: cn}, nil }

// Driver returns the pool's driver, since libraries detect the SQL dialect from it.
func (cn *connector) Driver() driver.Driver { return cn.pool.Driver() }

var errNeedsContext = errors.New("hullsql: use the method that takes a context")
