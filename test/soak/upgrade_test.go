//go:build linux

package soak

import (
	"encoding/json"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

// An upgrade resets the metrics, so this checks only what the clients and the upstreams observe.
func TestBinaryUpgradesUnderFaultsLoseNoRequest(t *testing.T) {
	run := startSoakRun(t)
	newest := struct{ PID int }{run.process.Process.Pid}
	defer func() { expect.NoError(t, syscall.Kill(newest.PID, syscall.SIGTERM)) }()
	defer run.clients.transport.CloseIdleConnections()

	end := time.Now().Add(*duration / 4)
	waitForCallers := run.clients.startCallers(end)
	defer waitForCallers()
	upgradeCount := 0
	for ; time.Now().Before(end) && !t.Failed(); upgradeCount++ {
		time.Sleep(500 * time.Millisecond)
		expect.NoError(t, syscall.Kill(newest.PID, syscall.SIGUSR2))
		line := run.process.WaitForLog(`"msg":"upgrade`)
		expect.Contains(t, line, `"upgraded"`)
		expect.NoError(t, json.Unmarshal([]byte(line), &newest))
	}
	waitForCallers()

	run.clients.checkNoPostWasDuplicated()
	servedCount := 0
	for _, counts := range run.clients.countsByCompartment {
		servedCount += counts.served
	}
	expect.Between(t, "requests served", servedCount, 1, math.MaxInt)
	t.Logf("%d upgrades, %d requests served", upgradeCount, servedCount)
}
