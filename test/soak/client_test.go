//go:build linux

package soak

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

// clientCounts is what the clients of one compartment observed.
type clientCounts struct {
	mu                                  sync.Mutex
	sent, disconnected, served, refused int
	truncated                           int // of those disconnected, within their body
	servedDeliveries                    []delivery
}

func (t *clientCounts) increment(n *int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*n++
}

// computePeakConcurrency returns the largest overlap of the served deliveries, each of which held a slot
// throughout.
func (t *clientCounts) computePeakConcurrency() (peak int) {
	slices.SortFunc(t.servedDeliveries, func(a, b delivery) int { return a.startTime.Compare(b.startTime) })
	var overlapping []delivery
	for _, d := range t.servedDeliveries {
		overlapping = append(slices.DeleteFunc(overlapping, func(o delivery) bool { return !o.endTime.After(d.startTime) }), d)
		peak = max(peak, len(overlapping))
	}
	return peak
}

// slowReader pauses before its first few reads.
type slowReader struct {
	io.Reader
	pauseCount int
}

func (d *slowReader) Read(p []byte) (int, error) {
	if d.pauseCount--; d.pauseCount >= 0 {
		time.Sleep(15 * time.Millisecond)
		p = p[:min(len(p), 100)]
	}
	return d.Reader.Read(p)
}

// clients sends requests, and checks each response.
type clients struct {
	t                   *testing.T
	address             string
	transport           *http.Transport
	upstreams           *upstreams
	countsByCompartment map[string]*clientCounts
	backupCounts        clientCounts // only of the responses served

	mu      sync.Mutex
	postIDs []uint64
}

func (c *clients) startCallers(end time.Time) (wait func()) {
	var callers sync.WaitGroup
	var lastID atomic.Uint64
	for range 48 {
		callers.Go(func() {
			for ; time.Now().Before(end) && !c.t.Failed(); time.Sleep(10 * time.Millisecond) {
				c.sendRequest(lastID.Add(1))
			}
		})
	}
	return callers.Wait
}

func (c *clients) checkNoPostWasDuplicated() {
	for _, id := range c.postIDs {
		expect.Between(c.t, fmt.Sprint("deliveries of POST ", id), len(c.upstreams.listDeliveries(id)), 0, 1)
	}
}

func (c *clients) sendRequest(id uint64) {
	random := rand.New(rand.NewPCG(*seed, ^id))
	compartment := compartments[random.IntN(len(compartments))]
	counts, method, requestBody := c.countsByCompartment[compartment], []string{"GET", "GET", "PUT", "POST"}[random.IntN(4)], ""
	if method != http.MethodGet {
		requestBody = strings.Repeat(fmt.Sprint(id), []int{0, 1, 100, 10_000}[random.IntN(4)])
	}
	if method != http.MethodGet && random.IntN(200) == 0 {
		requestBody = strings.Repeat("x", 1<<20) + fmt.Sprint(id) // buffered in a file
	}
	if method == http.MethodPost {
		c.mu.Lock()
		c.postIDs = append(c.postIDs, id)
		c.mu.Unlock()
	}
	target := fmt.Sprintf("/%s?id=%d", compartment, id)
	counts.increment(&counts.sent)
	if compartment != "shared" && random.IntN(10) == 0 { // "shared" has no disconnects, so its counts must be exact
		counts.increment(&counts.disconnected)
		const sentBodyBytes = 200
		if len(requestBody) > sentBodyBytes {
			counts.increment(&counts.truncated)
		}
		c.sendAndDisconnect(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", method, target, len(requestBody), requestBody[:min(len(requestBody), sentBodyBytes)]), random)
		return
	}

	request, _ := http.NewRequest(method, "http://"+c.address+target, nil)
	tenant := random.IntN(tenantCount)
	request.Header.Set("X-Tenant", fmt.Sprint(tenant))
	request.Header.Set("X-Forwarded-For", fmt.Sprint("198.51.100.", tenant))
	request.Header.Set("X-Estimated-Cost", fmt.Sprint(random.IntN(maxCost)))
	if requestBody != "" {
		request.Body = io.NopCloser(&slowReader{strings.NewReader(requestBody), random.IntN(20) - 16})
		request.ContentLength = []int64{-1, int64(len(requestBody))}[random.IntN(2)]
		request.Close = true // an early response closes the connection, so no other request may reuse it
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		c.t.Errorf("%s %s received no response: %v", method, target, err)
		return
	}
	defer response.Body.Close() //nolint:errcheck // only read from
	body, err := io.ReadAll(&slowReader{response.Body, random.IntN(20) - 16})
	c.checkResponse(id, response, string(body), err, computeResponseBody(id, requestBody), counts)
}

func (c *clients) sendAndDisconnect(request string, random *rand.Rand) {
	conn, err := net.Dial("tcp", c.address)
	if err != nil {
		c.t.Error(err)
		return
	}
	_, _ = io.WriteString(conn, request)
	time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
	_ = conn.Close()
}

func (c *clients) checkResponse(id uint64, response *http.Response, body string, readErr error, expected string, counts *clientCounts) {
	if response.Header.Get("Proxy-Status") != "" {
		if response.Header.Get("Hull-Refused") == "" {
			return
		}
		if counts.increment(&counts.refused); len(c.upstreams.listDeliveries(id)) > 0 {
			c.t.Errorf("request %d was refused but reached an upstream", id)
		}
		return
	}
	attempt, _ := strconv.Atoi(response.Header.Get("Attempt"))
	if response.Header.Get("Request") != fmt.Sprint(id) {
		c.t.Errorf("request %d received the response to %q, with status %d", id, response.Header.Get("Request"), response.StatusCode)
		return
	}
	switch d := c.upstreams.listDeliveries(id)[attempt]; {
	case !strings.HasPrefix(expected, body) || readErr == nil && body != expected:
		c.t.Errorf("request %d received %d bytes, %.40q; expected %d, %.40q", id, len(body), body, len(expected), expected)
	case readErr != nil && !d.truncated && response.StatusCode == http.StatusOK:
		c.t.Errorf("request %d received a truncated response: %v", id, readErr)
	case readErr == nil && response.StatusCode == http.StatusOK:
		if d.isFailover {
			counts = &c.backupCounts
		}
		counts.mu.Lock()
		counts.served, counts.servedDeliveries = counts.served+1, append(counts.servedDeliveries, d)
		counts.mu.Unlock()
	}
}
