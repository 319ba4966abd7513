//go:build linux

package soak

import (
	"context"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	backupBasePath = "/backup"
	maxCost        = 10 // of a request, estimated or actual
)

// throttledTenants exceed the quota of the "metered" upstream in most of their requests.
var throttledTenants = []string{"1", "2", "3"}

// delivery is what an upstream did with one attempt.
type delivery struct {
	startTime, endTime time.Time // Hull held a slot throughout, if it forwarded this response
	truncated          bool
	isFailover         bool
}

// upstreams injects faults that depend only on the seed, the request id and the attempt number.
type upstreams struct {
	servers        []*httptest.Server
	maxHang        time.Duration // zero to hang until the request is canceled
	duplicateCount atomic.Int64

	mu         sync.Mutex
	deliveries map[uint64][]*delivery // by request
}

// startServer takes the scheme http, h2c, https for HTTP/1.1 over TLS, or h2 for HTTP/2 over TLS.
func startServer(t *testing.T, handler http.Handler, scheme string) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = scheme == "h2"
	server.Config.Protocols, server.Config.IdleTimeout = new(http.Protocols), time.Minute
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(server.EnableHTTP2)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn)
	if scheme == "https" || scheme == "h2" {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func (u *upstreams) start(t *testing.T, scheme string, n int) string {
	var urls []string
	for range n {
		server := startServer(t, u, scheme)
		url := server.URL
		if scheme == "h2c" {
			url = "h2c://" + server.Listener.Addr().String()
		}
		u.servers, urls = append(u.servers, server), append(urls, url)
	}
	return strings.Join(urls, ", ")
}

func (u *upstreams) listDeliveries(id uint64) (copies []delivery) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, d := range u.deliveries[id] {
		copies = append(copies, *d)
	}
	return copies
}

// computeResponseBody returns a body in which every part identifies id and requestBody.
func computeResponseBody(id uint64, requestBody string) string {
	return strings.Repeat(fmt.Sprintf("%d/%x;", id, crc32.ChecksumIEEE([]byte(requestBody))), []int{1, 1, 300, 20_000}[id%101%4])
}

func (u *upstreams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if u.maxHang > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), u.maxHang)
		defer cancel()
		r = r.WithContext(ctx)
	}
	id, _ := strconv.ParseUint(r.URL.Query().Get("id"), 10, 64)
	d := &delivery{startTime: time.Now(), isFailover: strings.HasPrefix(r.URL.Path, backupBasePath)}
	u.mu.Lock()
	attempt := len(u.deliveries[id])
	u.deliveries[id] = append(u.deliveries[id], d)
	random := rand.New(rand.NewPCG(*seed+uint64(attempt), id))
	faultRoll := random.IntN(100)
	d.truncated = faultRoll < 3
	u.mu.Unlock()

	requestBody, _ := io.ReadAll(r.Body)
	responseBody := computeResponseBody(id, string(requestBody))
	w.Header().Set("Request", fmt.Sprint(id))
	w.Header().Set("Attempt", fmt.Sprint(attempt))
	w.Header().Set("X-Cost", fmt.Sprint(id%maxCost))
	if random.IntN(2) == 0 {
		w.Header().Set("Content-Length", fmt.Sprint(len(responseBody)))
	}
	time.Sleep(time.Duration(random.ExpFloat64() * float64(5*time.Millisecond)))
	switch {
	case d.truncated:
		_, _ = io.WriteString(w, responseBody[:len(responseBody)/2])
		if _ = http.NewResponseController(w).Flush(); faultRoll == 0 {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	case faultRoll < 5:
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case faultRoll < 8:
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			if tlsConn, ok := conn.(*tls.Conn); ok {
				conn = tlsConn.NetConn()
			}
			_ = conn.(*net.TCPConn).SetLinger(0) // a reset
			_ = conn.Close()
		}
		panic(http.ErrAbortHandler)
	case faultRoll < 12:
		w.WriteHeader(http.StatusServiceUnavailable)
	case faultRoll < 80 && r.URL.Path == "/metered" && slices.Contains(throttledTenants, r.Header.Get("X-Tenant")):
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case faultRoll < 15 && r.ProtoMajor == 1:
		w.Header().Set("Connection", "close")
	case faultRoll < 30 && r.ProtoMajor == 1 && r.URL.Query().Has("duplicate"):
		u.respondTwice(w, responseBody)
		return
	}
	u.mu.Lock()
	d.endTime = time.Now()
	u.mu.Unlock()
	_, _ = io.WriteString(w, responseBody)
}

// respondTwice writes both copies at once, and keeps serving the connection.
func (u *upstreams) respondTwice(w http.ResponseWriter, body string) {
	var response strings.Builder
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	response.WriteString("HTTP/1.1 200 OK\r\n")
	_ = w.Header().Write(&response)
	response.WriteString("\r\n" + body)
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	u.duplicateCount.Add(1)
	_, _ = io.WriteString(conn, strings.Repeat(response.String(), 2))
	_ = http.Serve(&singleConnListener{conn: conn, address: conn.LocalAddr()}, u)
}

type singleConnListener struct {
	conn    net.Conn // nil once accepted
	address net.Addr
}

func (l *singleConnListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *singleConnListener) Close() error   { return nil }
func (l *singleConnListener) Addr() net.Addr { return l.address }
