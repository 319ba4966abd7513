// Wire checks the hull binary's documented behaviour over real loopback sockets.
//
//	go run ./wire [-incident REGEXP] [TRIAL...]
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/fakeservice"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

const ms = time.Millisecond

var trials = []struct {
	name string
	run  func(*trial)
}{
	{"nginx", runNginx},
	{"defaults", compareDefaults},
	{"isolation", runIsolation},
	{"retry-budget", runRetryBudget},
	{"overload", runOverload},
	{"priority", runPriority},
	{"tenants", runTenants},
	{"floods", runFloods},
	{"million-addresses", runMillionAddresses},
	{"lending", runLending},
	{"killed-host", runKilledHost},
	{"rolling-restart", runRollingRestart},
	{"slow-hosts", runSlowHosts},
	{"hedging", runHedging},
	{"failover", runFailover},
	{"chain", runChain},
	{"shards", runShards},
	{"download", runDownload},
	{"upgrades", runUpgrades},
	{"gunicorn", runGunicorn},
	{"slow-uploads", runSlowUploads},
	{"fleet-rate", runFleetRate},
	{"fleet-slots", runFleetSlots},
	{"drills", runDrills},
}

// trial is the state of one measurement. The servers that it starts stop when ctx ends.
type trial struct {
	*fixture.Workspace
	ctx    context.Context
	client *http.Transport
	seed   uint64
	missed bool

	servers sync.WaitGroup // servers that have yet to stop
}

func main() {
	if flag.Parse(); flag.Arg(0) == failsafeProxyCommand {
		serveFailsafeProxy(flag.Arg(1), flag.Arg(2), flag.Arg(3) == "true")
	} else if !runTrials(flag.Args()) {
		os.Exit(1)
	}
}

func runTrials(names []string) (met bool) {
	r := fixture.NewWorkspace()
	defer r.Close()
	met = true
	for _, named := range trials {
		if len(names) > 0 && !slices.Contains(names, named.name) {
			continue
		}
		fmt.Println(named.name)
		func() {
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
			defer cancel()
			t := &trial{Workspace: r, ctx: ctx, client: loadgen.NewClient()}
			defer t.client.CloseIdleConnections()
			named.run(t)
			cancel()
			t.servers.Wait()
			met = met && !t.missed
		}()
	}
	return met
}

// report prints a measurement, and whether it meets its target.
func (t *trial) report(met bool, format string, args ...any) {
	mark := "ok    "
	if !met {
		mark, t.missed = "MISSED", true
	}
	fmt.Printf("  %s %s\n", mark, fmt.Sprintf(format, args...))
}

func (t *trial) startService(b fakeservice.Behaviour) (*fakeservice.Service, string) {
	t.seed++
	s := fakeservice.New(b, t.seed)
	context.AfterFunc(t.ctx, s.Stop)
	return s, fixture.Must(fakeservice.Listen(t.ctx, s))
}

// traffic is a steady stream of GETs.
type traffic struct {
	url                string
	rate               float64
	duration, deadline time.Duration
	header             http.Header
}

// startTraffic sends the traffic in the background.
func (t *trial) startTraffic(f traffic) (wait func() loadgen.Samples) {
	t.seed++
	stream := loadgen.Stream{Rate: loadgen.ConstantRate(f.rate), Duration: f.duration, Deadline: f.deadline, Seed: t.seed, Send: loadgen.Get(t.client, f.url, f.header)}
	return stream.Start(t.ctx)
}
