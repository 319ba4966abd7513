package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/watertight-go/hull/internal/protocol"
)

const (
	bufferSize = 64 << 10

	// streamBufferSize is what a body of unknown length starts with, since it may be a stream that idles for hours.
	streamBufferSize = 4 << 10

	// minSocketBufferSize is the number of bytes that a socket's send buffer accepts without blocking.
	minSocketBufferSize = 4 << 10
)

var (
	bufferPool       = newBufferPool(bufferSize)
	streamBufferPool = newBufferPool(streamBufferSize)
)

func newBufferPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, size)) }}
}

// copyResponse streams response to the client. It returns an error if the client was not sent all of it.
func (s *service) copyResponse(w http.ResponseWriter, r *http.Request, response *http.Response) error {
	if response.Body == http.NoBody {
		copyResponseHeader(w, r, response)
	} else if err := s.copyResponseWithBody(w, r, response); err != nil {
		return err
	}
	h := w.Header()
	for name, values := range response.Trailer {
		delete(h, name)
		h[http.TrailerPrefix+name] = values
	}
	return nil
}

func copyResponseHeader(w http.ResponseWriter, r *http.Request, response *http.Response) {
	h := w.Header()
	copyEndToEndHeaders(h, response.Header)
	if _, ok := h["Content-Type"]; !ok {
		h["Content-Type"] = nil // or net/http guesses one
	}
	if protocol.IsGRPC(h) {
		protocol.OmitAutomaticHeaders(h)
	}
	// HTTP/1.1 carries trailers only after chunks, while HTTP/2 may send them unannounced after any body.
	if len(response.Trailer) > 0 {
		h["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(response.Trailer)), ", ")}
		delete(h, "Content-Length")
	} else if response.ProtoMajor > r.ProtoMajor && r.Header["Te"] != nil && r.Method != http.MethodHead {
		delete(h, "Content-Length")
	}
	w.WriteHeader(response.StatusCode)
}

// isGRPCStream reports whether response is a gRPC response whose status will be in the trailer.
func isGRPCStream(response *http.Response) bool {
	return response.ContentLength < 0 && protocol.IsGRPC(response.Header) && response.Header[protocol.HeaderGRPCStatus] == nil
}

func (s *service) copyResponseWithBody(w http.ResponseWriter, r *http.Request, response *http.Response) error {
	var body io.Reader = response.Body
	readAhead := s.newResponseBuffer(response)
	if readAhead != nil {
		body = readAhead
		defer readAhead.close()
	}
	pool := bufferPool
	if response.ContentLength < 0 {
		pool = streamBufferPool
	}
	buffer := pool.Get().(*[]byte)
	defer func() { pool.Put(buffer) }()
	controller := http.NewResponseController(w)

	// The header of a stream is flushed immediately, since its first message may be delayed. Any other header waits
	// for the first read: a trailers-only response must end with its header, and reading a short body reveals its
	// trailers.
	headerWritten := response.ContentLength < 0 && response.Header[protocol.HeaderGRPCStatus] == nil
	if headerWritten {
		copyResponseHeader(w, r, response)
		if err := controller.Flush(); err != nil {
			return err
		}
	}
	for {
		n, readErr := body.Read(*buffer)
		if !headerWritten {
			if readErr == nil && int64(n) == response.ContentLength {
				_, readErr = body.Read((*buffer)[n:]) // HTTP/2 returns EOF from a separate Read
			}
			copyResponseHeader(w, r, response)
			headerWritten = true
		}
		isEOF := errors.Is(readErr, io.EOF)
		if !isEOF || mayBlockAtEnd(r, response, n) {
			_ = controller.SetWriteDeadline(time.Now().Add(s.idleTimeout))
		}
		if isEOF && n == 0 {
			return nil
		} else if isEOF {
			_, err := w.Write((*buffer)[:n])
			return err
		}
		if err := errors.Join(readErr, readAhead.writeAndFlush(w, (*buffer)[:n])); err != nil {
			return err
		}
		if pool == streamBufferPool && n == streamBufferSize {
			pool.Put(buffer)
			pool, buffer = bufferPool, bufferPool.Get().(*[]byte)
		}
		if r.ProtoMajor > 1 { // over HTTP/2 the deadline would reset the stream even between writes
			_ = controller.SetWriteDeadline(time.Time{})
		}
	}
}

// mayBlockAtEnd reports whether the end of response, with the last byteCount bytes of its body, needs a write
// deadline. HTTP/2 flow control can block any DATA frame that has content, but never the trailer.
func mayBlockAtEnd(r *http.Request, response *http.Response, byteCount int) bool {
	if r.ProtoMajor > 1 {
		return byteCount > 0
	}
	return response.ContentLength < 0 || response.ContentLength >= minSocketBufferSize
}
