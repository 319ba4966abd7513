package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullhttp"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func enableH2C(s *http.Server) {
	s.Protocols = new(http.Protocols)
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
}

func newH2CClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// startH2CProxy starts a proxy with unencrypted HTTP/2 on both sides.
func startH2CProxy(t *testing.T, url, settings string) *testClient {
	tc := startProxy(t, formatConfig(strings.Replace(url, "http", "h2c", 1), settings))
	tc.client = newH2CClient(t)
	return tc
}

func runWithEachProtocolPair(t *testing.T, handler func(http.ResponseWriter, *http.Request, int64), test func(*testing.T, *testClient)) {
	t.Parallel()
	for _, client := range []string{"http", "h2c"} {
		for _, upstream := range []string{"http", "h2c"} {
			t.Run(client+" to "+upstream, func(t *testing.T) {
				tc := startProxy(t, formatConfig(strings.Replace(startUpstream(t, handler, enableH2C).URL, "http", upstream, 1), ""))
				if client == "h2c" {
					tc.client = newH2CClient(t)
				}
				test(t, tc)
			})
		}
	}
}

func TestResponseTrailersAreForwardedAcrossProtocols(t *testing.T) {
	runWithEachProtocolPair(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		name, body := http.TrailerPrefix+"Sum", readAll(r.Body)
		if r.URL.Path == "/announced" {
			name = "Sum"
			w.Header().Set("Trailer", name)
		}
		if r.URL.Path == "/sized" && r.ProtoMajor == 2 {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		}
		writeAndFlush(w, body)
		w.Header().Set(name, "7")
	}, func(t *testing.T, tc *testClient) {
		for _, path := range []string{"/announced", "/unannounced", "/sized"} {
			for body, header := range map[string][]string{"": nil, "body": nil, generateRandomString(200_000): {"Te", "trailers"}} {
				response := tc.send(tc.newRequest(http.MethodPost, path, strings.NewReader(body), header...))
				response.expectResponse(t, http.StatusOK, body)
				expect.Equal(t, fmt.Sprint("trailers of ", path, len(body)), fmt.Sprint(response.Trailer), "map[Sum:[7]]")
			}
		}
	})
}

func TestInterimResponseIsForwardedAcrossProtocols(t *testing.T) {
	runWithEachProtocolPair(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		w.WriteHeader(http.StatusEarlyHints)
		echoBody(w, r, n)
	}, func(t *testing.T, tc *testClient) {
		var statuses []int
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
			statuses = append(statuses, status)
			return nil
		}})
		tc.send(tc.newRequest(http.MethodPost, "/", strings.NewReader("order")).WithContext(ctx)).expectResponse(t, http.StatusOK, "order")
		expect.Equal(t, "interim responses", fmt.Sprint(statuses), "[103]")
	})
}

func TestRequestTrailersAndEmptyResponsesAreForwardedAcrossProtocols(t *testing.T) {
	runWithEachProtocolPair(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/empty" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		writeString(w, "received "+readAll(r.Body)+r.Trailer.Get("Sum"))
	}, func(t *testing.T, tc *testClient) {
		r := tc.newRequest(http.MethodPost, "/", strings.NewReader("hi"))
		r.Trailer, r.TransferEncoding = http.Header{"Sum": {"7"}}, []string{"chunked"}
		tc.send(r).expectResponse(t, http.StatusOK, "received hi7")
		tc.get("/empty").expectResponse(t, http.StatusNoContent, "")
		expect.Equal(t, "length", tc.send(tc.newRequest(http.MethodHead, "/", nil)).ContentLength, int64(len("received ")))
	})
}

func (tc *testClient) newGRPCRequest(target string, body io.Reader, header ...string) *http.Request {
	return tc.newRequest(http.MethodPost, target, body, append(header, "Content-Type", "application/grpc", "Te", "trailers")...)
}

func (tc *testClient) callGRPC(target string, header ...string) testResponse {
	return tc.send(tc.newGRPCRequest(target, io.MultiReader(strings.NewReader("message")), header...))
}

// respondWithGRPCStatus responds to /headers?N and /trailers?N with the gRPC status N.
func respondWithGRPCStatus(w http.ResponseWriter, r *http.Request, _ int64) {
	readAll(r.Body)
	w.Header().Set("Content-Type", "application/grpc")
	if r.URL.Path == "/headers" {
		w.Header().Set("Grpc-Status", r.URL.RawQuery)
		w.Header().Set("Grpc-Retry-Pushback-Ms", r.Header.Get("Pushback"))
		return
	}
	writeAndFlush(w, "reply")
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", r.URL.RawQuery)
}

func (r testResponse) expectTrailersOnly(t *testing.T, code string) {
	t.Helper()
	r.expectResponse(t, http.StatusOK, "")
	expect.Equal(t, "grpc-status", r.Header.Get("Grpc-Status"), code)
	if r.ProtoMajor == 2 {
		expect.Equal(t, "length, which is 0 if the headers end the stream", r.ContentLength, 0)
	}
}

func TestTrailersOnlyErrorIsForwardedAcrossProtocols(t *testing.T) {
	runWithEachProtocolPair(t, respondWithGRPCStatus, func(t *testing.T, tc *testClient) { tc.callGRPC("/headers?5").expectTrailersOnly(t, "5") })
}

func (tc *testClient) formatOutcomes() string {
	tc.waitUntilIdle()
	s := tc.Stats()
	return fmt.Sprintf("%d ok, %d failed, %d ignored", s.Succeeded, s.Failed, s.Ignored)
}

func startH2CMiddleware(t *testing.T, config hull.Config, handler func(http.ResponseWriter, *http.Request, int64)) *testClient {
	c := newCompartment(t, config)
	wrapped := hullhttp.Handler(c, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(w, r, 0) }))
	u := startUpstream(t, func(w http.ResponseWriter, r *http.Request, _ int64) { wrapped.ServeHTTP(w, r) }, enableH2C)
	return &testClient{Compartment: c, t: t, url: u.URL, client: newH2CClient(t)}
}

func TestGRPCCallIsClassifiedByItsStatus(t *testing.T) {
	t.Parallel()
	u := startUpstream(t, respondWithGRPCStatus, enableH2C)
	for _, statusPath := range []string{"/headers", "/trailers"} {
		for _, tc := range []*testClient{startH2CProxy(t, u.URL, "breaker: off"), startH2CMiddleware(t, hull.Config{}, respondWithGRPCStatus)} {
			for index, codes := range []string{"0 1 3 5 6 7 9 10 11 12 16", "2 4 13 14 15 99", "8"} {
				for code := range strings.FieldsSeq(codes) {
					response := tc.callGRPC(statusPath + "?" + code)
					expect.Equal(t, "grpc-status", response.Header.Get("Grpc-Status")+response.Trailer.Get("Grpc-Status"), code)
				}
				expect.Equal(t, "outcomes", tc.formatOutcomes(),
					[]string{"11 ok, 0 failed, 0 ignored", "11 ok, 6 failed, 0 ignored", "11 ok, 6 failed, 1 ignored"}[index])
			}
		}
	}
	expect.Equal(t, "upstream requests", u.requestCount.Load(), 2*18)
}

func TestGRPCCallIsRetriedOnlyIfAllowedAndAfterThePushback(t *testing.T) {
	t.Parallel()
	u := startUpstream(t, respondWithGRPCStatus, enableH2C)
	tc := startH2CProxy(t, u.URL, "retry: {attempts: 2, backoff: 1ms, methods: [POST]}")
	startTime := time.Now()
	response := tc.callGRPC("/headers?14", "Pushback", "200")
	response.expectTrailersOnly(t, "14")
	expect.Between(t, "elapsed time", time.Since(startTime), 200*ms, time.Minute)
	expect.Equal(t, "Hull-Exhausted", response.Header.Get("Hull-Exhausted"), "1")
	tc.callGRPC("/headers?14", "Pushback", "-1").expectTrailersOnly(t, "14")
	tc.callGRPC("/headers?13").expectTrailersOnly(t, "13")
	expect.Equal(t, "upstream requests", u.requestCount.Load(), 4)
}

func TestHullErrorsAreSentToGRPCClientsAsStatuses(t *testing.T) {
	t.Parallel()
	tc := startH2CProxy(t, startUpstream(t, blockUntilCanceled, enableH2C).URL, "timeout: 100ms, rate: {limit: 1/h, burst: 1}")
	tc.callGRPC("/").expectTrailersOnly(t, "4")
	outer := startH2CProxy(t, tc.url, "")
	response := outer.callGRPC("/")
	response.expectTrailersOnly(t, "8")
	expect.Equal(t, "Hull-Refused", response.Header.Get("Hull-Refused"), "rate-limited")
	pushback, err := time.ParseDuration(response.Header.Get("Grpc-Retry-Pushback-Ms") + "ms")
	expect.NoError(t, err)
	expect.Between(t, "pushback", pushback, 59*time.Minute, time.Hour)
	expect.Equal(t, "outcomes of the outer proxy", outer.formatOutcomes(), "0 ok, 0 failed, 1 ignored")

	startH2CProxy(t, reserveClosedPort(t), "retry: off").callGRPC("/").expectTrailersOnly(t, "14")
	startH2CMiddleware(t, hull.Config{Timeout: 50 * ms}, blockUntilCanceled).callGRPC("/").expectTrailersOnly(t, "4")
}

func TestGRPCTimeoutCoversTheStreamAndIsNotAnUpstreamFailure(t *testing.T) {
	t.Parallel()
	tc := startH2CProxy(t, startUpstream(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		w.Header().Set("Content-Type", "application/grpc")
		writeAndFlush(w, r.Header.Get("Grpc-Timeout"))
		if r.URL.Path == "/hang" {
			blockUntilCanceled(w, r, n)
		}
	}, enableH2C).URL, "timeout: 2s")
	idleBody, bodyWriter := io.Pipe()
	defer closeIgnoringError(bodyWriter)
	response := tc.send(tc.newGRPCRequest("/hang", idleBody, "Grpc-Timeout", "500m"))
	expect.Equal(t, "grpc-status", response.Trailer.Get("Grpc-Status"), "4")
	expect.Equal(t, "outcomes", tc.formatOutcomes(), "0 ok, 0 failed, 1 ignored")

	expect.Equal(t, "grpc-timeout without one", tc.callGRPC("/").body, "")
	remaining, err := time.ParseDuration(tc.callGRPC("/", "Grpc-Timeout", "1M").body + "s")
	expect.NoError(t, err)
	expect.Between(t, "forwarded timeout", remaining, 50*time.Second, time.Minute-1)
}

func TestIdleGRPCClientReceivesUnavailableWhenTheUpstreamAborts(t *testing.T) {
	t.Parallel()
	tc := startH2CProxy(t, startUpstream(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/started" {
			w.Header().Set("Content-Type", "application/grpc")
			writeAndFlush(w, "reply")
		}
		time.Sleep(50 * ms)
		panic(http.ErrAbortHandler)
	}, enableH2C).URL, "")
	for _, path := range []string{"/", "/started"} {
		idleBody, bodyWriter := io.Pipe()
		response := tc.send(tc.newGRPCRequest(path, idleBody))
		closeIgnoringError(bodyWriter)
		expect.Equal(t, "grpc-status of "+path, response.Header.Get("Grpc-Status")+response.Trailer.Get("Grpc-Status"), "14")
	}
	expect.Equal(t, "outcomes", tc.formatOutcomes(), "0 ok, 2 failed, 0 ignored")
}

func TestRequestBodyActivityResetsTheIdleTimeout(t *testing.T) {
	t.Parallel()
	countBodyBytes := func(w http.ResponseWriter, r *http.Request, _ int64) {
		writeAndFlush(w, "received ")
		writeString(w, fmt.Sprint(len(readAll(r.Body))))
	}
	for _, tc := range []*testClient{
		startH2CProxy(t, startUpstream(t, countBodyBytes, enableH2C).URL, "timeout: 200ms, idle_timeout: 500ms"),
		startH2CMiddleware(t, hull.Config{Timeout: 200 * ms, IdleTimeout: 500 * ms}, countBodyBytes),
	} {
		body, bodyWriter := io.Pipe()
		go func() {
			defer closeIgnoringError(bodyWriter)
			for range 20 {
				writeString(bodyWriter, "x")
				time.Sleep(50 * ms)
			}
		}()
		tc.send(tc.newRequest(http.MethodPost, "/", body)).expectResponse(t, http.StatusOK, "received 20")
	}
}
