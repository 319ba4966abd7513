package wide

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullhttp"
	"github.com/watertight-go/hull/hullstale"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

func BenchmarkHTTP(b *testing.B) {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	c := newCompartments(b, 3, hull.Config{})
	bare, behindHull := httptest.NewServer(hello), httptest.NewServer(hullhttp.Handler(c[0], hello))
	defer bare.Close()
	defer behindHull.Close()
	get := func(client http.RoundTripper, url string) func() error {
		return func() error {
			if status := loadgen.Get(client, url, nil)(b.Context()); status != http.StatusOK {
				return fmt.Errorf("status %d", status)
			}
			return nil
		}
	}
	runParallel(b, "bare", 8, get(loadgen.NewClient(), bare.URL))
	runParallel(b, "client", 8, get(hullhttp.Transport(c[1], nil), bare.URL))
	runParallel(b, "stale", 8, get(fixture.Must(hullstale.New(hullstale.Config{For: time.Minute})).Transport(c[2], nil), bare.URL))
	runParallel(b, "server", 8, get(loadgen.NewClient(), behindHull.URL))
}

// emptyResponder responds to every request without a network.
type emptyResponder struct{}

func (emptyResponder) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}, nil
}

// headerResponder responds to every request with a status and headers, without a network.
type headerResponder struct {
	status int
	header http.Header
}

func (r headerResponder) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: r.status, Header: r.header, Body: http.NoBody}, nil
}

// newRequests returns a GET request for each of count distinct names, which replace the %s of urlFormat.
func newRequests(urlFormat string, count int, header http.Header) (requests []*http.Request) {
	for i := range count {
		request := fixture.Must(http.NewRequest(http.MethodGet, fmt.Sprintf(urlFormat, formatName(i)), nil))
		request.Header = header.Clone()
		requests = append(requests, request)
	}
	return requests
}

// runRequests benchmarks transport on each of requests in turn.
func runRequests(b *testing.B, name string, transport http.RoundTripper, requests []*http.Request) {
	runInTurn(b, name, requests, func(request *http.Request) error {
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

// BenchmarkHTTPOperations varies the number of operations and the length of their paths, without a network.
func BenchmarkHTTPOperations(b *testing.B) {
	for _, test := range []struct {
		name, path string
		count      int
	}{
		{"short", "/%s/42", 1},
		{"short", "/%s/42", 1000},
		{"short", "/%s/42", 100_000},
		{"long", "/api/v2/%s/550e8400-e29b-41d4-a716-446655440000/subscriptions/cus_NffrFeUfNV2Hib/paymentMethods/7?expand=all", 1},
		{"8KiB", "/%s" + strings.Repeat("/segment", 1024), 1},
	} {
		name, requests := fmt.Sprintf("%s-%d", test.name, test.count), newRequests("http://api.example.com"+test.path, test.count, http.Header{})
		c := newCompartments(b, 2, hull.Config{})
		runRequests(b, name+"/bare", emptyResponder{}, requests)
		runRequests(b, name+"/client", hullhttp.Transport(c[0], emptyResponder{}), requests)
		handler, recorder := hullhttp.Handler(c[1], http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), httptest.NewRecorder()
		runInTurn(b, name+"/server", requests, func(request *http.Request) error { handler.ServeHTTP(recorder, request); return nil })
	}
}
