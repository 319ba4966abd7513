package main

import (
	"fmt"
	"net/http"
)

// benchmarkFeatures measures each optional feature against the default config, with small and large bodies.
func benchmarkFeatures(c *comparison) {
	buildConfig := func(settings, globalSettings string) string {
		return fmt.Sprintf("compartments:\n  primary: {upstreams: [%s], %s}\n  backup: {upstreams: [%[1]s]}\nroutes: [{path: /, to: primary}]\n%[3]s",
			c.origin.URL, settings, globalSettings)
	}
	const unreachedRate = "limit: 1000000/s"
	features := []struct{ title, config string }{
		{"Defaults", buildConfig("", "")},
		{"History off", buildConfig("", "history: off")},
		{"Buffering off", buildConfig("", "clients: {buffer_bytes: off}")},
		{"A failover, unused", buildConfig("failover: backup", "")},
		{"A failover, used by every request", buildConfig("failover: backup, rate: 1/h", "")},
		{"Rate and cost limits, with max_wait", buildConfig("rate: {"+unreachedRate+", max_wait: 1s}, cost_rate: {"+unreachedRate+", max_wait: 1s}, cost_headers: {request: X-Cost}", "")},
		{"A rate limit per IP, 1,000 addresses", buildConfig("rate: {"+unreachedRate+", per: ip}", "trusted: [127.0.0.1/32]")},
		{"A group, 1,000 keys", buildConfig("per: {header: X-Shop}", "")},
	}
	printHeader("Request", "Hull with", "CPU per request, µs", "Over the defaults")
	for _, request := range []struct {
		title string
		workload
	}{
		{"GET of 1 KiB", c.newFeatureWorkload(http.MethodGet, "/small", 0, 64)},
		{"GET of 1 MiB", c.newFeatureWorkload(http.MethodGet, "/medium", 0, 16)},
		{"POST of 1 KiB", c.newFeatureWorkload(http.MethodPost, "/sink", 1<<10, 64)},
		{"POST of 512 KiB", c.newFeatureWorkload(http.MethodPost, "/sink", 512<<10, 16)},
	} {
		var targets []benchmarkTarget
		for i, feature := range features {
			if i == 0 || isRowSelected(request.title+": "+feature.title) {
				targets = append(targets, c.newHull(feature.title, feature.config))
			}
		}
		if len(targets) == 1 {
			continue
		}
		costs := measureTargets(targets, request.workload)
		for _, target := range targets {
			cpu := costs[target.name].cpu
			printRow(request.title, target.name, fmt.Sprintf("%.1f", cpu), fmt.Sprintf("%.2fx", cpu/costs[features[0].title].cpu))
		}
	}
}

// newFeatureWorkload sends the headers that the features read, with one of 1,000 keys and client addresses.
func (c *comparison) newFeatureWorkload(method, path string, bodyBytes, connections int) workload {
	script := fmt.Sprintf(`local body = %d > 0 and string.rep("x", %[1]d) or nil
request = function()
  local n = math.random(0, 999)
  return wrk.format(%q, %q, {["X-Cost"] = "2", ["X-Shop"] = "shop-" .. n, ["X-Forwarded-For"] = "10.0." .. math.floor(n / 250) .. "." .. n %% 250}, body)
end`, bodyBytes, method, path)
	return c.newWrkWorkload("/", connections, false, "-s", c.WriteFile(fmt.Sprint(method, bodyBytes, path[1:], ".lua"), script))
}
