//go:build unix

package http1_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/internal/transport/http1"
)

// maxFuzzBytes is below maxHeaderBytes, and is delivered by one write, so leftover bytes precede the next request.
const maxFuzzBytes = 16 << 10

const (
	rejected       = "rejected"
	secondResponse = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecond"
)

// describeResponse reads the body, and returns everything that a caller can observe.
func describeResponse(response *http.Response, err error) (description string, isComplete bool) {
	if err != nil {
		return rejected, false
	}
	defer response.Body.Close() //nolint:errcheck // only read from
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%s %q %q length=%d encoding=%q close=%t body=%q failed=%t trailer=%q", response.Proto, response.Status, response.Header,
		response.ContentLength, response.TransferEncoding, response.Close, body, err != nil, response.Trailer), err == nil
}

// eofRecorder records whether a parser read past the end of its input.
type eofRecorder struct {
	*bytes.Reader
	sawEOF bool
}

func (r *eofRecorder) Read(p []byte) (int, error) {
	r.sawEOF = r.sawEOF || r.Len() == 0
	return r.Reader.Read(p)
}

// referenceResult is what http.ReadResponse makes of an upstream's bytes.
type referenceResult struct {
	description          string
	needsEOF, isReusable bool
}

func parseWithReference(raw []byte, request *http.Request) referenceResult {
	source := &eofRecorder{Reader: bytes.NewReader(raw)}
	reader := bufio.NewReader(source)
	for {
		response, err := http.ReadResponse(reader, request) //nolint:bodyclose // describeResponse closes it
		if err != nil || response.StatusCode < http.StatusContinue || response.StatusCode == http.StatusSwitchingProtocols {
			return referenceResult{description: rejected, needsEOF: source.sawEOF}
		}
		if response.StatusCode >= http.StatusOK {
			description, isComplete := describeResponse(response, nil)
			leftoverBytes := reader.Buffered() + source.Len()
			return referenceResult{description, source.sawEOF, isComplete && !response.Close && !source.sawEOF && leftoverBytes == 0}
		}
	}
}

// newSocketPair uses no port, which a fuzzer would exhaust.
func newSocketPair(t *testing.T) (conns [2]*net.UnixConn) {
	descriptors, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	expect.NoError(t, err)
	for i, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "socket pair")
		conn, err := net.FileConn(file)
		expect.NoError(t, err)
		expect.NoError(t, file.Close())
		conns[i] = conn.(*net.UnixConn)
	}
	return conns
}

// serveRaw responds to /first with raw, and to other paths with secondResponse.
func serveRaw(conn *net.UnixConn, raw []byte, closesAfterRaw bool) {
	defer conn.Close() //nolint:errcheck // the client has already closed it
	for reader := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		if request.URL.Path != "/first" {
			_, _ = io.WriteString(conn, secondResponse)
		} else if _, _ = conn.Write(raw); closesAfterRaw {
			_ = conn.CloseWrite()
		}
	}
}

func FuzzResponse(f *testing.F) {
	for _, raw := range []string{
		secondResponse,
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nxleftover",
		"HTTP/1.1 204 No Content\r\nContent-Length: 3\r\n\r\nabc",
		"HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 2\r\nTrailer: Sum\r\n\r\n1;ext\r\nx\r\n0\r\nSum: a\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\ncontent-length: 2\r\n\r\nxy",
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\nFolded: a\r\n b\r\n\r\nx",
		"HTTP/1.1 200\nPragma: no-cache\nConnection: close\nSet-Cookie: a\nset-cookie: b\n\nuntil EOF",
		"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\n" + strings.Repeat("x", 5001),
	} {
		f.Add([]byte(raw), false)
		f.Add([]byte(raw), true)
	}
	f.Fuzz(func(t *testing.T, raw []byte, isHead bool) {
		raw = raw[:min(len(raw), maxFuzzBytes)]
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		first, _ := http.NewRequestWithContext(ctx, map[bool]string{false: http.MethodGet, true: http.MethodHead}[isHead], "http://upstream/first", nil)
		second, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://upstream/second", nil)
		expected := parseWithReference(raw, first)

		var servers sync.WaitGroup
		defer servers.Wait()
		dialCount := 0
		transport := &http1.Transport{MaxIdle: func() int { return 1 }, MaxHeaderBytes: maxHeaderBytes, Dial: func(context.Context, string, string) (net.Conn, error) {
			conns := newSocketPair(t)
			dialCount++
			servers.Go(func() { serveRaw(conns[1], raw, expected.needsEOF) })
			return conns[0], nil
		}}
		defer transport.Close()

		description, _ := describeResponse(transport.RoundTrip(first)) //nolint:bodyclose // describeResponse closes it
		expect.Equal(t, "first response", description, expected.description)
		description, _ = describeResponse(transport.RoundTrip(second)) //nolint:bodyclose // as above
		expect.Equal(t, "second response", description, parseWithReference([]byte(secondResponse), second).description)
		expect.Equal(t, "the connection was reused", dialCount == 1, expected.isReusable)
		expect.NoError(t, ctx.Err())
	})
}
