package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullhttp"
	"github.com/watertight-go/hull/internal/cli/adminclient"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestProxyLimitsEachKeyOfAGroup(t *testing.T) {
	t.Parallel()
	for per, header := range map[string]string{"tenant": "X-Tenant", "host": "Host", "{header: x-shop}": "X-Shop"} {
		tc := startProxy(t, "tenant_header: X-Tenant\n"+formatConfig(startUpstream(t, echoBody).URL, "rate: 1/h, per: "+per))
		get := func(key string) testResponse {
			r := tc.newRequest(http.MethodGet, "/", nil)
			if header == "Host" {
				r.Host = key
			} else {
				r.Header.Set(header, strings.TrimSuffix(key, ":81"))
			}
			return tc.send(r)
		}
		get("first.example").expectStatus(t, http.StatusOK)
		get("first.example:81").expectRefusal(t, http.StatusTooManyRequests, "rate-limited")
		get("second.example").expectStatus(t, http.StatusOK)
		metrics := tc.newAdminClient().get("/metrics").body
		expect.Contains(t, metrics, `hull_keys{compartment="only"} 2`, `hull_connections{compartment="only"} 1`, `hull_attempts_total{compartment="only",kind="first"} 2`)
		expect.Equal(t, "a key is in the metrics", strings.Contains(metrics, "first.example"), false)
	}
}

func TestProxyReloadsAGroupAndHidesCredentials(t *testing.T) {
	t.Parallel()
	path, u := filepath.Join(t.TempDir(), "hull.yaml"), startScenarioUpstream(t, nil)
	writeConfig := func(settings string) {
		writeFile(t, path, ephemeralPortSettings+formatConfig(u.URL, "retry: off, breaker: {window: 1}, "+settings))
	}
	writeConfig("")
	tc := startReloadingProxy(t, path)
	writeConfig("per: {header: X-Api-Key}")
	tc.waitForLog(`"changed":["compartments.only.per"]`)
	tc.get("/fail", "X-Api-Key", "hunter2")

	writeConfig("per: {header: X-Api-Key}, keys: {max: 5}")
	tc.waitForLog(`"changed":["compartments.only.keys"]`)
	tc.get("/", "X-Api-Key", "hunter2").expectRefusal(t, http.StatusServiceUnavailable, "breaker-open")
	tc.get("/", "X-Api-Key", "other").expectStatus(t, http.StatusOK)

	admin, err := adminclient.New(tc.newAdminClient().url, "")
	expect.NoError(t, err)
	summaries, err := admin.Compartments(t.Context())
	expect.NoError(t, err)
	const key = "sha256:f52fbd32b2b3b86ff88ef6c490628285"
	status := adminclient.FormatStatusTable(summaries)
	expect.Contains(t, status, "Keys of only: 2 of at most 5, and 1 with an open breaker.", key)
	expect.Contains(t, tc.log.String(), "key-breaker-opened", key)
	expect.Equal(t, "the credential is shown", strings.Contains(status+tc.log.String(), "hunter2"), false)

	writeConfig("timeout: 5s")
	tc.waitForLog("compartments.only.timeout")
	tc.get("/", "X-Api-Key", "hunter2").expectStatus(t, http.StatusOK)
}

func TestProxyLogsNoTenantThatIsACredential(t *testing.T) {
	t.Parallel()
	u := startScenarioUpstream(t, nil)
	for _, settings := range []string{"retry: off", "retry: off, per: tenant"} {
		path := filepath.Join(t.TempDir(), "hull.yaml")
		writeFile(t, path, ephemeralPortSettings+"tenant_header: X-Api-Key\n"+formatConfig(u.URL, settings))
		tc := startReloadingProxy(t, path)
		for range 150 {
			tc.get("/fail", "X-Api-Key", "hunter2")
		}
		tc.waitForLog("key-breaker-opened")
		writeFile(t, path, ephemeralPortSettings+"tenant_header: X-Tenant\n"+formatConfig(u.URL, settings))
		tc.waitForLog(`"changed":["tenant_header"]`)
		tc.get("/", "X-Tenant", "hunter2")
		tc.waitForLog("key-breaker-closed")
		expect.Contains(t, tc.log.String(), "sha256:f52fbd32b2b3b86ff88ef6c490628285")
		expect.Equal(t, "the credential is logged", strings.Contains(tc.log.String(), "hunter2"), false)
	}
}

func TestTransportOfAGroupLimitsEachHost(t *testing.T) {
	t.Parallel()
	registry, err := hull.NewRegistry(hull.RegistryConfig{})
	expect.NoError(t, err)
	hosts, err := registry.NewGroup("hosts", hull.Config{Rate: hull.Rate{Limit: 1.0 / 3600}, Keys: hull.Keys{From: hull.KeyFromHost}})
	expect.NoError(t, err)
	client := &http.Client{Transport: hullhttp.Transport(hosts.Compartment(), nil)}
	defer client.CloseIdleConnections()
	for range 2 {
		tc := &testClient{t: t, url: startUpstream(t, echoBody).URL, client: &http.Client{Transport: errorResponseTransport{client.Transport}}}
		tc.get("/").expectStatus(t, http.StatusOK)
		tc.get("/").expectStatus(t, http.StatusTooManyRequests)
	}
}

func TestProxyFailsOverOneKeyToAnotherGroup(t *testing.T) {
	t.Parallel()
	respond := func(text string) string {
		return startUpstream(t, func(w http.ResponseWriter, _ *http.Request, _ int64) { writeString(w, text) }).URL
	}
	tc := startProxy(t, fmt.Sprintf(`compartments:
  a: {upstreams: %q, per: {header: X-Shop}, rate: 1/h, failover: b}
  b: {upstreams: %q, per: {header: X-Region}, rate: 1/h}
routes: [{to: a}]`, respond("a"), respond("b")))
	tc.get("/", "X-Shop", "1", "X-Region", "east").expectResponse(t, http.StatusOK, "a")
	tc.get("/", "X-Shop", "1", "X-Region", "east").expectResponse(t, http.StatusOK, "b")
	tc.get("/", "X-Shop", "1", "X-Region", "west").expectResponse(t, http.StatusOK, "b")
	tc.get("/", "X-Shop", "1", "X-Region", "west").expectStatus(t, http.StatusTooManyRequests)
	tc.get("/", "X-Shop", "2", "X-Region", "west").expectResponse(t, http.StatusOK, "a")
	expect.Equal(t, "failovers served", tc.Stats().FailoversServed, 2)
}
