// Package httpclient sends the proxy's requests to one upstream: by package http1 over HTTP/1.1, and by net/http over HTTP/2.
package httpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/protocol"
	"github.com/watertight-go/hull/internal/transport/connpool"
	"github.com/watertight-go/hull/internal/transport/http1"
	"github.com/watertight-go/hull/internal/transport/socket"
)

// unixSocketHost is the Host of a request that has none, as HTTP requires one.
const unixSocketHost = "localhost"

// Client holds the connections to the hosts of one upstream URL. It is safe for concurrent use.
type Client struct {
	compartment *hull.Compartment
	upstream    *url.URL
	url         *url.URL    // of the requests; upstream, unless that is a Unix socket
	tls         *tls.Config // nil unless the scheme is https

	http1       *http1.Transport // nil for h2c, and without socket.CanPeek
	pool        *connpool.Pool   // sends what http1 cannot; nil if http1 sends every request
	upgradePool *connpool.Pool   // upgrades over TLS, without socket.CanPeek
	http1Hosts  hostSet          // hosts that did not negotiate HTTP/2 over TLS
}

// New returns a Client for upstream, whose scheme is http, https, h2c or that of a Unix socket. It
// ignores a base path. connections may be nil.
func New(compartment *hull.Compartment, upstream *url.URL, tlsConfig *tls.Config, connections *connpool.Cap) *Client {
	c := &Client{compartment: compartment, upstream: upstream, url: upstream}
	if upstream.Scheme == "https" {
		c.tls = tlsConfig.Clone()
		c.tls.ServerName = cmp.Or(c.tls.ServerName, upstream.Hostname())
	}
	options := connpool.Options{Transparent: true, Cap: connections, Dial: connpool.Dial, FindInterimHook: http1.FindInterimHook}
	if protocol.IsUnixSocket(upstream) {
		c.url = &url.URL{Scheme: "http", Host: unixSocketHost}
		if upstream.Scheme == protocol.SchemeUnixH2C {
			c.url.Scheme = "h2c"
		}
		options.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return connpool.Dial(ctx, "unix", upstream.Path)
		}
	}
	switch {
	case c.url.Scheme == "h2c":
		options.H2C, options.OnlyHTTP2 = true, true
	case socket.CanPeek:
		c.http1 = &http1.Transport{
			Dial: options.Dial, TLS: c.tls, Cap: connections,
			MaxIdle: func() int { return connpool.MaxIdle(compartment) }, MaxHeaderBytes: connpool.MaxHeaderBytes,
		}
		if c.tls == nil {
			return c
		}
		options.Secure, options.OnlyHTTP2 = c.http1.Negotiate, true
	case c.tls != nil:
		options.Secure = c.newHandshakeFunc("http/1.1") // HTTP/2 has no upgrades, and net/http avoids it only for WebSockets
		c.upgradePool = connpool.New(compartment, options)
		options.Secure = c.newHandshakeFunc("h2", "http/1.1")
	}
	c.pool = connpool.New(compartment, options)
	return c
}

func (c *Client) newHandshakeFunc(protocols ...string) func(context.Context, string, net.Conn) (*tls.Conn, error) {
	return func(ctx context.Context, _ string, conn net.Conn) (*tls.Conn, error) {
		return connpool.Secure(ctx, conn, c.tls, protocols...)
	}
}

// Send sends a request to host, an address of the upstream. A request with no Host gets the upstream's. One with
// Close, such as a health check, gets a connection of its own, outside the cap: it must not close a shared one.
//
// An error that is a *net.OpError with the Op "dial" means that the request was not written to that connection.
func (c *Client) Send(host string, request *http.Request) (*http.Response, error) {
	if request.Close {
		c = New(c.compartment, c.upstream, c.tls, nil)
		defer c.Close()
	}
	if protocol.IsUnixSocket(c.upstream) {
		host = unixSocketHost
	}
	isUpgrade := request.Header["Upgrade"] != nil
	switch {
	case c.pool == nil:
		if request.Host == "" || strings.HasPrefix(request.URL.Opaque, "//") {
			request = c.cloneRequestForHost(host, request)
		}
		return c.http1.Send(host, request)
	case c.http1 != nil:
		return c.sendOverTLS(host, request, isUpgrade)
	case isUpgrade && c.upgradePool != nil:
		return c.sendWithPool(c.upgradePool, host, request)
	case isUpgrade && c.url.Scheme == "h2c": // an Upgrade header may be ignored (RFC 9110, section 7.8)
		delete(request.Header, "Upgrade")
		delete(request.Header, "Connection")
	}
	return c.sendWithPool(c.pool, host, request)
}

func (c *Client) sendOverTLS(host string, request *http.Request, isUpgrade bool) (*http.Response, error) {
	if c.url.Port() == "" && host == c.url.Host {
		host = net.JoinHostPort(c.url.Hostname(), "443") // the address that net/http passes to Negotiate
	}
	if !isUpgrade && !c.http1Hosts.contains(host, protocol.IsGRPC(request.Header)) {
		response, err := c.sendWithPool(c.pool, host, request)
		if !errors.Is(err, http1.ErrNegotiatedHTTP1) {
			return response, err
		}
		c.http1Hosts.add(host)
		if request = connpool.Rewind(request); request == nil { // net/http has closed the body
			return nil, err
		}
	}
	response, err := c.http1.Send(host, c.cloneRequestForHost(host, request))
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		c.http1Hosts.remove(host) // the host may now accept only HTTP/2
	}
	return response, err
}

func (c *Client) sendWithPool(pool *connpool.Pool, host string, request *http.Request) (*http.Response, error) {
	return pool.RoundTrip(c.cloneRequestForHost(host, request))
}

// cloneRequestForHost returns a shallow copy of request whose URL points to host.
func (c *Client) cloneRequestForHost(host string, request *http.Request) *http.Request {
	out, target := new(*request), *request.URL
	target.Scheme, target.Host = "http", host
	if c.tls != nil {
		target.Scheme = "https"
	}
	out.URL, out.Host = &target, cmp.Or(out.Host, c.url.Host)
	if strings.HasPrefix(target.Opaque, "//") { // a path, which net/url would format as a host
		target.Opaque = "//" + out.Host + target.Opaque
	}
	return out
}

// EvictIdle closes one idle HTTP/1.1 connection, and reports whether it had one.
// If not, and includeHTTP2 is set, it closes the idle connections of net/http.
func (c *Client) EvictIdle(includeHTTP2 bool) (evicted bool) {
	if c.http1 != nil && c.http1.EvictIdle() {
		return true
	}
	if includeHTTP2 {
		c.forEachPool((*connpool.Pool).CloseIdleConnections)
	}
	return false
}

// CloseIdleConnections closes the connections not in use.
func (c *Client) CloseIdleConnections() {
	for c.EvictIdle(true) {
	}
}

// Close closes every connection once it is idle. In-flight requests continue, and new ones still work.
func (c *Client) Close() {
	if c.http1 != nil {
		c.http1.Close()
	}
	c.forEachPool((*connpool.Pool).Close)
}

func (c *Client) forEachPool(apply func(*connpool.Pool)) {
	for _, p := range [...]*connpool.Pool{c.pool, c.upgradePool} {
		if p != nil {
			apply(p)
		}
	}
}
