package connpool

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// exchange is the state of one RoundTrip call. It links the request to the checks of its monitoredConn.
type exchange struct {
	isH2C bool
	trace httptrace.ClientTrace
	ctx   tracedContext

	// These fields describe the latest connection. net/http calls GotConn on the caller's goroutine.
	conn         *monitoredConn
	isHTTP2      bool
	readCount    uint64 // HTTP/2
	claimNumber  uint64 // HTTP/1.1
	wroteHeaders atomic.Bool
}

func (x *exchange) send(t *transport, request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	x.trace = httptrace.ClientTrace{GotConn: x.useConn, WroteHeaders: func() { x.wroteHeaders.Store(true) }}
	if findHook := t.pool.options.FindInterimHook; findHook != nil {
		x.trace.Got1xxResponse = findHook(ctx)
	}
	x.ctx = tracedContext{httptrace.WithClientTrace(ctx, &x.trace), ctx}
	response, err := t.RoundTrip(request.WithContext(&x.ctx))
	switch {
	case x.conn == nil:
	case err != nil:
		if x.isHTTP2 && ctx.Err() != nil && x.wroteHeaders.Load() {
			x.conn.cancelStream(x.readCount)
		}
	case x.isHTTP2:
		x.conn.recordResponse()
	case response.TLS != nil && IsCloseDelimited(response):
		response.Body = &closeDelimitedBody{response.Body, x.conn}
	}
	return response, err
}

func (x *exchange) useConn(info httptrace.GotConnInfo) {
	x.wroteHeaders.Store(false)
	if x.conn = findMonitoredConn(info.Conn); x.conn == nil {
		return
	}
	if x.isHTTP2 = x.isH2C || x.conn.isHTTP2(info.Conn); x.isHTTP2 {
		x.readCount = x.conn.beginStream()
	} else {
		x.claimNumber = x.conn.claim()
	}
}

// isHTTP2 reports whether outer, the outermost wrapper of c, negotiated HTTP/2. The result is cached because
// tls.Conn.ConnectionState copies the state.
func (c *monitoredConn) isHTTP2(outer net.Conn) bool {
	c.protocolOnce.Do(func() { c.negotiatedHTTP2 = IsHTTP2(outer) })
	return c.negotiatedHTTP2
}

// hadStaleConn reports whether the request failed on a stale connection before any byte was written.
func (x *exchange) hadStaleConn() bool {
	return x.conn != nil && !x.isHTTP2 && x.conn.wasStaleFor(x.claimNumber)
}

// tracedContext is its parent with a ClientTrace.
type tracedContext struct {
	context.Context
	parent context.Context
}

// AfterFunc delegates to parent. Without it, each context derived from an attempt's context would start a
// goroutine.
func (c *tracedContext) AfterFunc(f func()) (stop func() bool) {
	if parent, ok := c.parent.(interface{ AfterFunc(func()) func() bool }); ok {
		return parent.AfterFunc(f)
	}
	return context.AfterFunc(c.parent, f)
}
