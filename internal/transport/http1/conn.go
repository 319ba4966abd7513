package http1

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"syscall"

	"github.com/watertight-go/hull/internal/ctxcancel"
	"github.com/watertight-go/hull/internal/transport/connpool"
	"github.com/watertight-go/hull/internal/transport/socket"
)

var (
	errStaleConn         = errors.New("the upstream closed the connection, or sent data, before the request")
	errNoResponse        = errors.New("the connection closed before a response was received")
	errHeaderTooLarge    = errors.New("the response's header is too large")
	errUnexpectedUpgrade = errors.New("the upstream responded with status 101 to a request without an Upgrade header")
)

// maxRetainedHeadBytes bounds the buffer that an idle connection keeps after a large request head.
const maxRetainedHeadBytes = 4 << 10

// readerPool shares buffers, so that an idle or waiting connection holds none and those in use stay in the CPU
// cache.
var readerPool = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// conn serves one exchange at a time.
type conn struct {
	transport            *Transport
	host                 string
	tcp, stream          net.Conn   // stream is tcp, or TLS over it
	tlsSocket            *tlsSocket // or nil
	raw                  syscall.RawConn
	reader               *bufio.Reader // nil unless a response is being read
	remainingHeaderBytes int64
	reused               bool
	sweepCount           int // sweeps since it became idle
	probeBuffer          [statusLinePrefixBytes]byte

	head       []byte // of the request
	sent       bool
	sendErr    error
	bodyWriter *bodyWriter // nil without a body

	// Allocated once per connection, not per exchange.
	cancelHook ctxcancel.Hook
	sendFunc   func(fd uintptr) bool
	closeFunc  func()
}

func newConn(ctx context.Context, t *Transport, host string, tcp net.Conn, protocols ...string) (*conn, error) {
	raw, err := tcp.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	c := &conn{transport: t, host: host, tcp: tcp, stream: tcp, raw: raw}
	c.sendFunc, c.closeFunc = c.checkAndSend, c.forceClose
	if t.TLS != nil {
		c.tlsSocket = &tlsSocket{Conn: tcp, raw: raw}
		if c.stream, err = connpool.Secure(ctx, c.tlsSocket, t.TLS, protocols...); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// forceClose closes the socket without a TLS close_notify, whose write could block.
func (c *conn) forceClose() { _ = c.tcp.Close() }

// Close closes an idle connection gracefully.
func (c *conn) Close() error { return c.stream.Close() }

// Read is the source of c.reader.
func (c *conn) Read(p []byte) (int, error) {
	if c.remainingHeaderBytes <= 0 {
		return 0, errHeaderTooLarge
	}
	n, err := c.stream.Read(p)
	c.remainingHeaderBytes -= int64(n)
	return n, err
}

// checkAndSend is the callback of RawConn.Read. The first read, which would only return EAGAIN, is used to check
// that the connection is not stale before the request is written.
func (c *conn) checkAndSend(fd uintptr) (done bool) {
	switch {
	case c.sent:
		return true
	case !c.isSocketOpenAndEmpty(fd):
		c.sendErr = errStaleConn
	case c.bodyWriter != nil && c.bodyWriter.isShort():
		c.sendErr = c.startRequest(c.head[socket.SendMore(fd, c.head):])
	default:
		c.sendErr = c.startRequest(c.head)
	}
	return c.sendErr != nil
}

// startRequest writes the unsent part of the request head, and starts the bodyWriter.
func (c *conn) startRequest(head []byte) (err error) {
	if c.sent = true; len(head) > 0 {
		_, err = c.stream.Write(head)
	}
	if c.bodyWriter != nil {
		go c.bodyWriter.run()
	}
	return err
}

func (c *conn) writeRequest() error {
	switch socket.Yield(); {
	case c.tlsSocket == nil:
		return cmp.Or(c.raw.Read(c.sendFunc), c.sendErr)
	case c.reused && !c.isOpenAndEmpty(): // a new connection may have a TLS alert to read
		return errStaleConn
	}
	return c.startRequest(c.head)
}

// exchange closes the request's body, unless the error is errStaleConn.
func (c *conn) exchange(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	var err error
	if c.head, err = appendHead(c.head[:0], request); err != nil {
		closeBody(request)
		c.release(true)
		return nil, err
	}
	if c.sent, c.sendErr, c.bodyWriter = false, nil, nil; connpool.HasBody(request) {
		c.bodyWriter = &bodyWriter{conn: c, request: request, done: make(chan struct{})}
	}
	b := &responseBody{conn: c, ctx: ctx, bodyWriter: c.bodyWriter}
	c.cancelHook.Attach(ctx, c.closeFunc)
	response, err := c.roundTrip(request)
	if err != nil {
		b.finish(false)
		if errors.Is(err, errStaleConn) {
			return nil, err
		} else if !c.sent {
			closeBody(request)
		}
		return nil, b.resolveError(err)
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		c.cancelHook.Detach()
		response.Body = &tunnel{conn: c, bodyWriter: c.bodyWriter}
		return response, nil
	}
	b.reusable = !response.Close && !request.Close
	b.needsCloseNotify = c.tlsSocket != nil && connpool.IsCloseDelimited(response)
	if response.Body == http.NoBody {
		b.finish(true)
	} else {
		b.source, response.Body = response.Body, b
	}
	return response, nil
}

func (c *conn) roundTrip(request *http.Request) (*http.Response, error) {
	c.remainingHeaderBytes = c.transport.MaxHeaderBytes
	err := c.writeRequest()
	if err == nil {
		c.reader = readerPool.Get().(*bufio.Reader)
		c.reader.Reset(c)
		_, err = c.reader.Peek(1)
	}
	if errors.Is(err, errStaleConn) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoResponse, err)
	}
	for {
		response, err := http.ReadResponse(c.reader, request)
		switch {
		case err != nil && c.remainingHeaderBytes <= 0:
			return nil, errHeaderTooLarge
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusSwitchingProtocols && request.Header["Upgrade"] == nil:
			return nil, errUnexpectedUpgrade
		case response.StatusCode < http.StatusContinue:
			return nil, fmt.Errorf("the response's status is %03d", response.StatusCode)
		case response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols:
			c.remainingHeaderBytes = math.MaxInt64
			return response, nil
		case response.StatusCode == http.StatusContinue:
			if trace := httptrace.ContextClientTrace(request.Context()); trace != nil && trace.Got100Continue != nil {
				trace.Got100Continue()
			}
		}
		if handleInterim := FindInterimHook(request.Context()); handleInterim != nil {
			if err := handleInterim(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// release returns the connection to the idle pool if reusable is set and no input is buffered. Otherwise it closes
// it.
func (c *conn) release(reusable bool) {
	if !reusable || c.reader != nil && c.reader.Buffered() > 0 {
		c.forceClose() // the reader is not pooled, since a Read may still be using it
		return
	}
	if c.reader != nil {
		c.reader.Reset(nil)
		readerPool.Put(c.reader)
	}
	if c.reader, c.bodyWriter = nil, nil; cap(c.head) > maxRetainedHeadBytes {
		c.head = nil
	}
	if !c.transport.putIdle(c) {
		_ = c.Close()
	}
}
