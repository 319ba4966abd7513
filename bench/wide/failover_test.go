package wide

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/fallback"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullhttp"
)

// BenchmarkFailover measures a call whose primary is healthy, and one whose primary always fails.
func BenchmarkFailover(b *testing.B) {
	errDown := errors.New("down")
	for _, test := range []struct {
		name    string
		attempt func(context.Context) (int, error)
	}{{"healthy", returnImmediately}, {"down", func(context.Context) (int, error) { return 0, errDown }}} {
		c := newCompartments(b, 2, hull.Config{Retry: hull.Retry{Attempts: 1}})
		call := hull.Call[int]{Attempt: test.attempt, Failover: func(ctx context.Context, options ...hull.Option) (int, error) {
			return hull.Do(ctx, c[1], returnImmediately, options...)
		}}
		runParallel(b, test.name+"/hull", 1, func() error { return discardResult(call.Do(context.Background(), c[0], hull.Idempotent())) })
		secondary := newFailsafeCall(returnImmediately, bulkhead.New[int](1024))
		toSecondary := fallback.NewWithFunc(func(failsafe.Execution[int]) (int, error) { return 1, secondary() })
		runParallel(b, test.name+"/failsafe-go", 1, newFailsafeCall(test.attempt, toSecondary, bulkhead.New[int](1024)))
	}
}

// BenchmarkHTTPFailover is BenchmarkFailover for a transport, without a network.
func BenchmarkHTTPFailover(b *testing.B) {
	for _, headerCount := range []int{2, 40} {
		requests := newRequests("http://api.example.com/%s/42", 1, newRequestHeader(headerCount))
		c := newCompartments(b, 4, hull.Config{Retry: hull.Retry{Attempts: 1}})
		name, toSecondary := fmt.Sprint(headerCount, "-headers/"), hullhttp.WithFailover(hullhttp.Transport(c[0], emptyResponder{}))
		runRequests(b, name+"no-failover", hullhttp.Transport(c[1], emptyResponder{}), requests)
		runRequests(b, name+"healthy", hullhttp.Transport(c[2], emptyResponder{}, toSecondary), requests)
		runRequests(b, name+"down", hullhttp.Transport(c[3], headerResponder{http.StatusBadGateway, http.Header{}}, toSecondary), requests)
	}
}

func newRequestHeader(count int) http.Header {
	header := http.Header{"Authorization": {"Bearer 0123456789abcdef"}}
	for i := 1; i < count; i++ {
		header.Set("X-Client-"+formatName(i), "value")
	}
	return header
}
