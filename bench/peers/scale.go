package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

// buildRoutedConfig returns a config whose routes /0, /1 ... map to its compartments round-robin.
func (c *comparison) buildRoutedConfig(compartments, routes int) string {
	var config strings.Builder
	config.WriteString("compartments:\n")
	for i := range compartments {
		fmt.Fprintf(&config, "  c%d: {upstreams: [%s], timeout: 5s}\n", i, c.origin.URL)
	}
	config.WriteString("routes:\n")
	for i := range routes {
		fmt.Fprintf(&config, "  - {path: /%d, strip_prefix: true, to: c%d}\n", i, i%compartments)
	}
	return config.String()
}

// newRoutedHAProxy is HAProxy's equivalent of buildRoutedConfig: a baseline for the cost of that many sockets.
func (c *comparison) newRoutedHAProxy(name string, backends int) benchmarkTarget {
	extraConfig := " use_backend c%[path,field(2,/)]\n"
	for i := range backends {
		extraConfig += fmt.Sprintf("backend c%d\n http-request set-path /small\n server origin %s\n", i, strings.TrimPrefix(c.origin.URL, "http://"))
	}
	return c.newCustomHAProxy(name, "", extraConfig)
}

// newRandomWorkload draws n from [0, bound) for each request. pathAndHeaders is a Lua expression list that uses n.
func (c *comparison) newRandomWorkload(bound int, pathAndHeaders string) workload {
	script := fmt.Sprintf(`request = function() local n = math.random(0, %d); return wrk.format("GET", %s) end`, bound-1, pathAndHeaders)
	return c.newWrkWorkload("/", 64, false, "-s", c.WriteFile(fmt.Sprint(rand.Uint64(), ".lua"), script))
}

// startHosts serves /small on n loopback addresses.
func (c *comparison) startHosts(n int) (server *fixture.Server, urls []string) {
	_, port, _ := net.SplitHostPort(fixture.FindFreeAddress())
	listens := "root .; sendfile on; tcp_nopush on; open_file_cache max=10;"
	for i := range n {
		address := fmt.Sprintf("127.1.%d.%d:%s", i/250, 1+i%250, port)
		listens, urls = listens+"listen "+address+";\n", append(urls, "http://"+address)
	}
	return c.StartNginx(c.ctx, "", listens, onLoadCore...), urls
}

func benchmarkScale(c *comparison) {
	hosts, urls := c.startHosts(2048)
	defer hosts.Stop()
	const byPath, byTenant = `"/" .. n .. "/small"`, `"/small", {["X-Tenant"] = "tenant-" .. n}`
	buildTenantConfig := func(urls []string, settings string) string {
		return fmt.Sprintf("tenant_header: X-Tenant\ncompartments: {only: {upstreams: [%s], %s}}", strings.Join(urls, ", "), settings)
	}
	// On a slow machine the backlog outlasts the other rows' time slices, so nothing may time out within a round.
	deepQueueConfig := "compartments: {only: {upstreams: [" + urls[0] + "], timeout: 90s, bulkhead: {limit: 256, queue: 20000}}}\nshed: off\nclients: {header_timeout: 90s}"
	var cases []benchmarkCase
	for _, row := range []struct {
		title, config string
		workload
	}{
		{"1 route", c.buildRoutedConfig(1, 1), c.newRandomWorkload(1, byPath)},
		{"10,000 routes", c.buildRoutedConfig(1, 10_000), c.newRandomWorkload(10_000, byPath)},
		{"1,000 compartments, one of them busy", c.buildRoutedConfig(1000, 1000), c.newRandomWorkload(1, byPath)},
		{"All of them busy", c.buildRoutedConfig(1000, 1000), c.newRandomWorkload(1000, byPath)},
		{"10 tenants, each with a rate limit", buildTenantConfig(urls[:1], "rate: {limit: 1/h, burst: 1000000, per: tenant}"), c.newRandomWorkload(10, byTenant)},
		{"Up to a million", buildTenantConfig(urls[:1], "rate: {limit: 1/h, burst: 1000000, per: tenant}"), c.newRandomWorkload(1e6, byTenant)},
		{"Shards of 4 over 8 hosts, a million tenants", buildTenantConfig(urls[:8], "shard: {size: 4}"), c.newRandomWorkload(1e6, byTenant)},
		{"Over 2,048 hosts", buildTenantConfig(urls, "shard: {size: 4}"), c.newRandomWorkload(1e6, byTenant)},
		{"1,000 connections, all busy", deepQueueConfig, c.newWrkWorkload("/small", 1000, false)},
		{"10,000", deepQueueConfig, c.newWrkWorkload("/small", 10_000, false)},
	} {
		cases = append(cases, benchmarkCase{c.newHull(row.title, row.config), row.workload})
	}
	cases = append(cases, benchmarkCase{c.newTraefik("Traefik, with 1,000 connections", proxyConfig{upstream: urls[0]}), c.newWrkWorkload("/small", 1000, false)})
	cases = append(cases, benchmarkCase{c.newRoutedHAProxy("HAProxy, with 1,000 backends, one of them busy", 1000), c.newRandomWorkload(1, byPath)},
		benchmarkCase{c.newRoutedHAProxy("HAProxy, with all of them busy", 1000), c.newRandomWorkload(1000, byPath)})
	cases = slices.DeleteFunc(cases, func(e benchmarkCase) bool { return !isRowSelected(e.name) })
	costs := measureCases(cases)
	printHeader("Hull with", "CPU per request, µs", "Resident, MiB")
	for _, e := range cases {
		printRow(e.name, fmt.Sprintf("%.1f", costs[e.name].cpu), fmt.Sprintf("%.0f", costs[e.name].memory))
	}

	const adminTitle = "Compartments, with 10 routes each"
	if !isRowSelected(adminTitle) {
		return
	}
	fmt.Println()
	printHeader(adminTitle, "`hull check`, ms", "Start", "Reload", "Scrape", "Dashboard poll", "Idle, % of a core")
	for _, n := range []int{100, 1000} {
		printRow(c.measureAdminTasks(n)...)
	}
}

func measureMilliseconds(times int, do func()) string {
	var durations []float64
	for range times {
		start := time.Now()
		do()
		durations = append(durations, 1e3*time.Since(start).Seconds())
	}
	return fmt.Sprintf("%.1f", computeMedian(durations))
}

func (c *comparison) measureAdminTasks(compartments int) []string {
	client := loadgen.NewClient()
	defer client.CloseIdleConnections()
	get := func(url string) bool { return loadgen.Get(client, url, nil)(c.ctx) == http.StatusOK }
	config := c.buildRoutedConfig(compartments, 10*compartments)
	var s *fixture.Server
	start := measureMilliseconds(1, func() {
		s = c.StartHull(c.ctx, config, onProxyCore...)
		get(s.URL + "/0/small")
	})
	defer s.Stop()
	check := measureMilliseconds(3, func() { fixture.Check(exec.CommandContext(c.ctx, c.Binary, "check", "-c", s.ConfigPath).Run()) })
	time.Sleep(time.Second)
	before := s.ReadCPUTime()
	time.Sleep(5 * time.Second)
	idle := fmt.Sprintf("%.1f", (s.ReadCPUTime()-before).Seconds()*100/5)
	reload := measureMilliseconds(1, func() {
		fixture.Check(os.WriteFile(s.ConfigPath, append(fixture.Must(os.ReadFile(s.ConfigPath)), "  - {path: /small, to: c0}\n"...), 0o644))
		fixture.Check(s.Process.Signal(syscall.SIGHUP))
		for !get(s.URL+"/small") && c.ctx.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
	})
	scrape, poll := measureMilliseconds(5, func() { get(s.AdminURL + "/metrics") }), measureMilliseconds(5, func() { get(s.AdminURL + "/api/overview") })
	return []string{fmt.Sprint(compartments), check, start, reload, scrape, poll, idle}
}
