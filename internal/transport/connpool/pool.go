// Package connpool provides a separate HTTP connection pool for each compartment.
package connpool

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/textproto"
	"sync/atomic"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/spi"
)

// MaxHeaderBytes bounds the headers of a response.
const MaxHeaderBytes = 1 << 20

// defaultMaxIdle bounds idle connections under the default Bulkhead.Max, which
// follows the process's resources and not the traffic.
const defaultMaxIdle = 1024

// MaxIdle returns how many idle connections a pool of c keeps.
func MaxIdle(c *hull.Compartment) int {
	if bulkhead := c.Config().Bulkhead; bulkhead.Limit == 0 && bulkhead.Max == 0 {
		return min(spi.CompartmentOf(c).MaxConcurrency(), defaultMaxIdle)
	}
	return spi.CompartmentOf(c).MaxConcurrency()
}

// Options adjusts a Pool. With the zero value it acts as http.DefaultTransport does.
type Options struct {
	// Transparent disables the HTTP proxy named in the environment and automatic gzip compression.
	Transparent bool

	// H2C selects HTTP/2 without TLS.
	H2C bool

	// Dial, if set, replaces the function Dial.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Secure, if set, starts TLS on each connection, and closes or takes over the connection if it returns an error.
	Secure func(ctx context.Context, address string, conn net.Conn) (*tls.Conn, error)

	// OnlyHTTP2 declares that H2C or Secure excludes HTTP/1.1, so the pool is not resized when MaxIdle changes.
	OnlyHTTP2 bool

	// FindInterimHook, if set, returns a request's callback for 1xx responses, or nil. A ClientTrace in the
	// request's context would have the same effect, but httptrace composes traces by reflection.
	FindInterimHook func(ctx context.Context) func(status int, header textproto.MIMEHeader) error

	// Cap, if set, is shared with the compartment's other pools. It needs Transparent.
	Cap *Cap
}

// Pool is a RoundTripper that keeps up to MaxIdle idle connections, so that a
// burst within a configured limit never has to dial twice. It is safe for concurrent use.
//
// An http.Transport can neither be resized nor made to skip a connection, so in both cases a Pool replaces its
// transport. The old one finishes its requests and closes its connections.
type Pool struct {
	compartment *hull.Compartment
	options     Options
	current     atomic.Pointer[transport]
	closed      atomic.Bool
	expecter    Expecter

	ignoreSilenceUntil atomic.Int64 // Unix nanoseconds
}

// New returns a Pool whose size tracks MaxIdle(c).
func New(c *hull.Compartment, options Options) *Pool {
	if options.Dial == nil {
		options.Dial = Dial
	}
	p := &Pool{compartment: c, options: options}
	p.current.Store(newTransport(p))
	return p
}

func (p *Pool) computeMaxIdle() int {
	if p.options.OnlyHTTP2 {
		return defaultMaxIdle
	}
	return MaxIdle(p.compartment)
}

// RoundTrip implements http.RoundTripper.
func (p *Pool) RoundTrip(request *http.Request) (*http.Response, error) {
	return p.expecter.Send(request, p.send)
}

func (p *Pool) send(request *http.Request) (*http.Response, error) {
	for resendCount := 0; ; resendCount++ {
		if t := p.current.Load(); t.MaxIdleConns != p.computeMaxIdle() {
			p.replaceTransport(t)
		}
		x := &exchange{isH2C: p.options.H2C}
		response, err := x.send(p.current.Load(), request)
		if err == nil || !x.hadStaleConn() || resendCount == maxResends {
			return response, err
		}
		if request = Rewind(request); request == nil {
			return nil, err
		}
	}
}

func (p *Pool) replaceTransport(old *transport) {
	next := newTransport(p)
	if old.usedHTTP2.Load() {
		next.usedHTTP2.Store(true)
	}
	if !p.current.CompareAndSwap(old, next) {
		return
	}
	old.retire()
	if p.closed.Load() {
		next.retire()
	}
}

// CloseIdleConnections closes the connections not in use.
func (p *Pool) CloseIdleConnections() { p.current.Load().CloseIdleConnections() }

// Close closes every connection once it is idle, including those of later requests.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.current.Load().retire()
}
