package connpool

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// maxResends bounds how often a request that the server did not process is sent again.
const maxResends = 3

var errStreamReset = errors.New("the upstream reset the request's stream, and may have processed it")

// SingleSendTransport is an http.Transport that does not deliver an unsafe request twice.
//
// Over HTTP/2, net/http sends any request again after a PROTOCOL_ERROR, though
// only REFUSED_STREAM and GOAWAY promise that it was not processed (RFC 9113,
// section 8.7). Its error names the cause only when the request has a body and no GetBody.
type SingleSendTransport struct {
	*http.Transport
	usedHTTP2 atomic.Bool // until set, GetBody is kept so that net/http can resend after a dead HTTP/1 connection
}

// RoundTrip implements http.RoundTripper.
func (t *SingleSendTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if isRepeatable(request) || request.URL.Scheme == "http" && (t.Protocols == nil || !t.Protocols.UnencryptedHTTP2()) {
		return t.Transport.RoundTrip(request)
	}
	for resendCount := 0; ; resendCount++ {
		out := t.copyWithoutResend(request)
		response, err := t.Transport.RoundTrip(out)
		switch {
		case err == nil:
			return response, nil
		case errors.Is(context.Cause(out.Context()), errStreamReset):
			return nil, errStreamReset
		case !wasNotProcessed(err) || resendCount == maxResends:
			return nil, err
		}
		if request = Rewind(request); request == nil {
			return nil, err
		}
	}
}

// copyWithoutResend returns a copy of request that net/http cannot send twice over HTTP/2.
func (t *SingleSendTransport) copyWithoutResend(request *http.Request) *http.Request {
	ctx, usedHTTP2 := request.Context(), t.usedHTTP2.Load()
	if !usedHTTP2 || !HasBody(request) { // otherwise the lack of GetBody prevents a resend, at less cost
		ctx = t.withCancelOnResend(ctx)
	}
	out := request.WithContext(ctx)
	if usedHTTP2 {
		out.GetBody = nil
	}
	return out
}

// HasBody reports whether a request has a body to send.
func HasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// Rewind returns the request with its body unread, or nil if the body cannot be read again.
func Rewind(request *http.Request) *http.Request {
	if !HasBody(request) {
		return request
	}
	if request.GetBody == nil {
		return nil
	}
	body, err := request.GetBody()
	if err != nil {
		return nil
	}
	rewound := *request
	rewound.Body = body
	return &rewound
}

// isRepeatable reports whether net/http may resend r. That includes PUT and DELETE without a body: RFC 9110 makes
// them idempotent, and withCancelOnResend would fail them at every GOAWAY.
func isRepeatable(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions:
		return true
	case http.MethodPut, http.MethodDelete:
		return !HasBody(r)
	}
	return false
}

// withCancelOnResend returns a child of attemptCtx that is canceled with errStreamReset if net/http requests
// another connection after it has sent the request over HTTP/2.
func (t *SingleSendTransport) withCancelOnResend(attemptCtx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(attemptCtx)
	var sent atomic.Bool
	cancelIfSent := func() {
		if sent.Load() {
			cancel(errStreamReset)
		}
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { cancelIfSent() },
		GotConn: func(httptrace.GotConnInfo) { cancelIfSent() },
		WroteHeaderField: func(name string, _ []string) {
			if name == ":method" {
				sent.Store(true)
				t.usedHTTP2.Store(true)
			}
		},
	})
}

// wasNotProcessed reports whether err guarantees that the server did not process the request. It matches the error
// text, since net/http does not wrap the cause.
func wasNotProcessed(err error) bool {
	switch err.Error() {
	case "net/http: cannot rewind body after connection loss", "http2: client conn could not be established":
		return true // the connection closed before the request had a stream
	}
	cause, ok := strings.CutPrefix(err.Error(), "http2: Transport: cannot retry err [")
	return ok && (strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}
