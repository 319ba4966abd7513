package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

// failsafeProxyCommand makes this program run serveFailsafeProxy, so that it has a process of its own, as the other proxies do.
const failsafeProxyCommand = "failsafe-proxy"

func newFailsafeStarter(hasBreaker bool) proxyStarter {
	return func(t *trial, upstream string) string {
		listen := fixture.FindFreeAddress()
		return t.stopAtEnd(fixture.StartServer(t.ctx, listen, fixture.Must(os.Executable()), failsafeProxyCommand, listen, upstream, strconv.FormatBool(hasBreaker))).URL
	}
}

// newFailsafePolicies returns the policies in the order that failsafe-go's documentation recommends. It has no default timeout.
func newFailsafePolicies(hasBreaker bool) []failsafe.Policy[*http.Response] {
	retry := failsafehttp.NewRetryPolicyBuilder().AbortOnErrors(adaptivelimiter.ErrExceeded, circuitbreaker.ErrOpen).ReturnLastFailure().Build()
	// The queue is that of the documentation's first example. The default is none, which refuses more of a burst.
	limiter := adaptivelimiter.NewBuilder[*http.Response]().WithQueueing(2, 3).Build()
	if !hasBreaker {
		return []failsafe.Policy[*http.Response]{retry, limiter}
	}
	// The thresholds are those of the documentation's first example. The default opens after one failure.
	breaker := circuitbreaker.NewBuilder[*http.Response]().HandleIf(isUpstreamFailure).WithFailureThreshold(5).WithDelay(time.Minute).WithSuccessThreshold(2).Build()
	return []failsafe.Policy[*http.Response]{retry, breaker, limiter}
}

func isUpstreamFailure(response *http.Response, err error) bool {
	if err != nil {
		return !errors.Is(err, context.Canceled) && !errors.Is(err, adaptivelimiter.ErrExceeded)
	}
	return response.StatusCode >= http.StatusInternalServerError
}

// serveFailsafeProxy serves until the process is terminated. upstream is an http:// or h2c:// URL.
func serveFailsafeProxy(listen, upstream string, hasBreaker bool) {
	target, transport := fixture.Must(url.Parse(upstream)), loadgen.NewClient()
	if target.Scheme == "h2c" {
		target.Scheme, transport.Protocols = "http", new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	server := &http.Server{Addr: listen, Protocols: new(http.Protocols), Handler: &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:    failsafehttp.NewRoundTripper(transport, newFailsafePolicies(hasBreaker)...),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusServiceUnavailable) },
	}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	fixture.Check(server.ListenAndServe())
}
