package hullsql

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/watertight-go/hull/internal/sqllease"
)

type lease = sqllease.Lease[*poolConn]

// poolConn is a connection of the wrapped pool. Statements run on a *sql.Conn because
// database/sql retries none of those.
type poolConn struct {
	conn   *sql.Conn
	pgConn pgConn // nil for another driver
	target interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	} // conn, or its transaction
}

func (cn *connector) acquirePoolConn(ctx context.Context) (*poolConn, error) {
	conn, err := cn.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	p := &poolConn{conn: conn, target: conn}
	_ = conn.Raw(func(raw any) error {
		p.pgConn = cn.pgConns.find(raw)
		return nil
	})
	return p, nil
}

// Return implements sqllease.Conn.
func (p *poolConn) Return(disposal sqllease.Disposal) (stopped <-chan struct{}) {
	err := p.conn.Raw(func(any) error {
		if disposal != sqllease.Reuse || p.pgConn != nil && p.pgConn.IsClosed() {
			return driver.ErrBadConn // makes the pool drop it
		}
		return nil
	})
	_ = p.conn.Close()
	if err == nil || p.pgConn == nil {
		return nil
	}
	return p.pgConn.CleanupDone()
}
