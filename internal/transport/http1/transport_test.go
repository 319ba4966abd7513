//go:build unix

package http1_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/internal/transport/http1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const maxHeaderBytes = 32 << 10

// client is one of the transports, which must behave alike.
type client struct {
	name string
	http.RoundTripper
	closeIdle func()
}

type standardTransport struct{ *http.Transport }

func (s standardTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{Got1xxResponse: http1.FindInterimHook(r.Context())}
	return s.Transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

func newClients() [3]client {
	plain := &http1.Transport{Dial: new(net.Dialer).DialContext, MaxIdle: func() int { return 2 }, MaxHeaderBytes: maxHeaderBytes}
	secure := &http1.Transport{Dial: plain.Dial, MaxIdle: plain.MaxIdle, MaxHeaderBytes: maxHeaderBytes}
	secure.TLS = clientTLS
	netHTTP := &http.Transport{DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes}
	return [...]client{{"standard", standardTransport{netHTTP}, netHTTP.CloseIdleConnections}, {"http1", plain, plain.Close}, {"http1 over TLS", secure, secure.Close}}
}

var serverTLS, clientTLS = func() (server, client *tls.Config) {
	certServer := httptest.NewTLSServer(nil)
	defer certServer.Close()
	client = certServer.Client().Transport.(*http.Transport).TLSClientConfig
	client.ServerName, client.CurvePreferences = "example.com", []tls.CurveID{tls.X25519}
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1) // so that the server sends session tickets after the handshake
	return certServer.TLS, client
}()

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (s peekedConn) Read(p []byte) (int, error) { return s.reader.Read(p) }

// detectTLS wraps conn in a TLS server if its first byte starts a handshake record.
func detectTLS(conn net.Conn) net.Conn {
	s := peekedConn{conn, bufio.NewReader(conn)}
	if first, _ := s.reader.Peek(1); string(first) == "\x16" {
		return tls.Server(s, serverTLS)
	}
	return s
}

func runWithEachClient(t *testing.T, test func(*testing.T, client)) {
	for _, c := range newClients() {
		t.Run(c.name, func(t *testing.T) {
			defer c.closeIdle()
			test(t, c)
		})
	}
}

// upstream is a TCP server that responds with raw bytes.
type upstream struct {
	url                                  string
	requestCount, connCount, closedCount atomic.Int64
	stop                                 func()
}

// rawHandler responds to request number n, whose body is still unread, and reports whether to keep the connection
// open.
type rawHandler func(conn net.Conn, r *http.Request, n int64) (keepOpen bool)

func listenUpstream(handle rawHandler) (*upstream, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	u := &upstream{url: "http://" + listener.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	var goroutines sync.WaitGroup
	u.stop = func() { cancel(); _ = listener.Close(); goroutines.Wait() }
	goroutines.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			u.connCount.Add(1)
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			goroutines.Go(func() {
				defer u.closedCount.Add(1)
				conn := detectTLS(conn)
				defer conn.Close() //nolint:errcheck // as a server would
				for reader := bufio.NewReader(conn); ; {
					if r, err := http.ReadRequest(reader); err != nil || !handle(conn, r, u.requestCount.Add(1)) {
						return
					}
				}
			})
		}
	})
	return u, nil
}

func startUpstream(t *testing.T, handle rawHandler) *upstream {
	u, err := listenUpstream(handle)
	expect.NoError(t, err)
	t.Cleanup(u.stop)
	return u
}

func (u *upstream) waitForClosedConns(t *testing.T, n int64) {
	t.Helper()
	expect.WaitUntil(t, "the connection is closed", func() bool { return u.closedCount.Load() >= n })
}

func writeString(conn net.Conn, text string) bool {
	_, err := io.WriteString(conn, text)
	return err == nil
}

func formatNumberedResponse(n int64) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d", n)
}

func (c client) send(ctx context.Context, method, url string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	return c.RoundTrip(request)
}

// fetch returns the body, or "error".
func (c client) fetch(method, url string, body io.Reader) string {
	response, err := c.send(context.Background(), method, url, body)
	if err != nil {
		return "error"
	}
	defer response.Body.Close() //nolint:errcheck // only read from
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return "error"
	}
	return string(content)
}

func TestContextCancellationClosesTheConnection(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		for _, sent := range []string{"", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"} {
			ctx, cancel := context.WithCancel(t.Context())
			u := startUpstream(t, func(conn net.Conn, _ *http.Request, _ int64) bool { defer cancel(); return writeString(conn, sent) })
			response, err := c.send(ctx, http.MethodGet, u.url, nil)
			if err == nil {
				_, err = io.ReadAll(response.Body)
			}
			expect.ErrorIs(t, err, context.Canceled)
			u.waitForClosedConns(t, 1)
		}
	})
}

func TestRequestSucceedsAfterIdleConnectionIsClosed(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		u := startUpstream(t, func(conn net.Conn, r *http.Request, n int64) bool {
			_, _ = io.Copy(io.Discard, r.Body)
			return !writeString(conn, formatNumberedResponse(n))
		})
		for n := range int64(6) {
			method := http.MethodGet
			if n%2 == 1 && c.name != "standard" { // http.Transport may not have noticed yet
				method = http.MethodPost
			}
			expect.Equal(t, "body", c.fetch(method, u.url, nil), fmt.Sprint(n+1))
			u.waitForClosedConns(t, n+1)
		}
	})
}

func TestOnlySafeRequestsAreResentAfterCloseWithoutResponse(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		for method, expected := range map[string]string{http.MethodGet: "3", http.MethodPost: "error", http.MethodDelete: "error"} {
			u := startUpstream(t, func(conn net.Conn, _ *http.Request, n int64) bool {
				return n != 2 && writeString(conn, formatNumberedResponse(n))
			})
			c.fetch(method, u.url, nil)
			expect.Equal(t, method, c.fetch(method, u.url, nil), expected)
		}
	})
}

func TestUnsolicitedBytesAreNotParsedAsTheNextResponse(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		conns := make(chan net.Conn, 3)
		u := startUpstream(t, func(conn net.Conn, _ *http.Request, n int64) bool {
			conns <- conn
			return writeString(conn, formatNumberedResponse(n)+map[int64]string{1: formatNumberedResponse(8)}[n])
		})
		expect.Equal(t, "first", c.fetch(http.MethodGet, u.url, nil), "1")
		u.waitForClosedConns(t, 1)
		expect.Equal(t, "after extra bytes sent with a response", c.fetch(http.MethodGet, u.url, nil), "2")
		<-conns
		if writeString(<-conns, formatNumberedResponse(9)); c.name == "standard" {
			u.waitForClosedConns(t, 2)
		}
		expect.Equal(t, "after extra bytes sent while idle", c.fetch(http.MethodGet, u.url, nil), "3")
	})
}

func TestResponseMayPrecedeTheEndOfTheRequestBody(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		u := startUpstream(t, func(conn net.Conn, r *http.Request, n int64) bool {
			writeString(conn, formatNumberedResponse(n))
			_, err := io.Copy(io.Discard, r.Body)
			return err == nil
		})
		requestBody, pipeWriter := io.Pipe()
		defer pipeWriter.Close() //nolint:errcheck // ends the request body
		expect.Equal(t, "early response", c.fetch(http.MethodPost, u.url, io.MultiReader(strings.NewReader("begun"), requestBody)), "1")
		expect.Equal(t, "next response", c.fetch(http.MethodGet, u.url, nil), "2")
		expect.Equal(t, "connections", u.connCount.Load(), 2)
	})
}

func TestIncompleteRequestBodyFailsTheRequest(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		u := startUpstream(t, func(conn net.Conn, r *http.Request, n int64) bool {
			_, err := io.Copy(io.Discard, r.Body)
			return err == nil && writeString(conn, formatNumberedResponse(n))
		})
		requestBody, pipeWriter := io.Pipe()
		_ = pipeWriter.CloseWithError(io.ErrClosedPipe)
		expect.Equal(t, "result of a failing body", c.fetch(http.MethodPost, u.url, io.MultiReader(strings.NewReader("begun"), requestBody)), "error")

		short, _ := http.NewRequest(http.MethodPost, u.url, io.NopCloser(strings.NewReader("short")))
		short.ContentLength = 9
		_, err := c.RoundTrip(short)
		expect.Equal(t, "a short body fails", err != nil, true)
	})
}

func TestConnectionWithUnreadResponseIsNotReused(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		u := startUpstream(t, func(conn net.Conn, _ *http.Request, n int64) bool {
			return writeString(conn, map[bool]string{true: "HTTP/1.1 200 OK\r\nContent-Length: 900000\r\n\r\npart", false: formatNumberedResponse(n)}[n == 1])
		})
		response, err := c.send(t.Context(), http.MethodGet, u.url, nil)
		expect.NoError(t, err)
		_, _ = io.CopyN(io.Discard, response.Body, 4)
		expect.NoError(t, response.Body.Close())
		expect.Equal(t, "second", c.fetch(http.MethodGet, u.url, nil), "2")
		expect.Equal(t, "third", c.fetch(http.MethodGet, u.url, nil), "3")
		expect.Equal(t, "connections", u.connCount.Load(), 2)
	})
}

func TestMalformedResponsesAndRequestsAreErrors(t *testing.T) {
	runWithEachClient(t, func(t *testing.T, c client) {
		for _, rawResponse := range []string{
			"SSH-2.0\r\n\r\n",
			"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
			"HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n",
		} {
			u := startUpstream(t, func(conn net.Conn, _ *http.Request, _ int64) bool { return writeString(conn, rawResponse) })
			expect.Equal(t, rawResponse[:9], c.fetch(http.MethodGet, u.url, nil), "error")
		}
		u := startUpstream(t, func(conn net.Conn, _ *http.Request, n int64) bool {
			return writeString(conn, formatNumberedResponse(n))
		})
		for _, corrupt := range []func(*http.Request){
			func(r *http.Request) { r.Header["A"] = []string{"b\r\nC: d"} },
			func(r *http.Request) { r.Header["A: b\r\nC"] = []string{"d"} },
			func(r *http.Request) { r.URL.Opaque = "/ HTTP/1.1\r\n\r\nGET /" },
			func(r *http.Request) { r.Method = "GET /other" },
		} {
			request, _ := http.NewRequest(http.MethodGet, u.url, nil)
			corrupt(request)
			_, err := c.RoundTrip(request)
			expect.Equal(t, "invalid request fails", err != nil, true)
		}
		expect.Equal(t, "requests", u.requestCount.Load(), 0)
	})
}

// interimRecorder is a context that records 1xx responses.
type interimRecorder struct {
	context.Context
	seen []string
}

func (i *interimRecorder) Value(key any) any {
	if key == (http1.InterimHandlerKey{}) {
		return i
	}
	return i.Context.Value(key)
}

func (i *interimRecorder) HandleInterim(status int, header textproto.MIMEHeader) error {
	i.seen = append(i.seen, fmt.Sprint(status, header))
	return nil
}

func TestDeadlineDuringDialReturnsDeadlineExceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &http1.Transport{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, &net.OpError{Op: "dial", Err: ctx.Err()}
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client{RoundTripper: transport}.send(ctx, http.MethodGet, "http://127.0.0.1:1", nil)
		expect.Equal(t, "error", err, context.DeadlineExceeded)
	})
}
