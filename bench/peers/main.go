// Peers benchmarks Hull and comparable libraries and proxies, interleaved in time. It needs
// Linux, two cores, taskset, wrk, nginx, haproxy, caddy and traefik.
//
//	go run ./peers [-rounds N] [-only NAME,...] [-rows REGEXP] [library] [proxy] [refusal] [bodies] [latency] [protocols] [features] [scale]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/watertight-go/hull/bench/internal/fixture"
)

var (
	rounds = flag.Int("rounds", 3, "take the median of this many rounds")
	length = flag.Duration("length", 4*time.Second, "duration of the load on each proxy in a round")
	only   = flag.String("only", "", "run only these proxies")
	rows   = flag.String("rows", "", "in protocols, features and scale, run only the rows whose title matches this regular expression")
	bare   = flag.String("bare", "", "run a bare net/http proxy on this address; the first argument is its upstream")
)

// comparison is the state of one run of the command.
type comparison struct {
	*fixture.Workspace
	ctx    context.Context
	origin *fixture.Server
	missed bool
}

func main() {
	if flag.Parse(); *bare != "" {
		serveBare(*bare, flag.Arg(0))
	} else if !runParts(flag.Args()) {
		os.Exit(1)
	}
}

func runParts(names []string) (met bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	c := &comparison{Workspace: fixture.NewWorkspace(), ctx: ctx}
	defer c.Close()
	c.origin = c.StartFileServer(ctx, onLoadCore...)
	defer c.origin.Stop()
	for _, part := range []struct {
		name string
		run  func(*comparison)
	}{{"library", benchmarkLibrary}, {"proxy", benchmarkSmallRequests}, {"refusal", benchmarkRefusals}, {"bodies", benchmarkLargeBodies}, {"latency", benchmarkLatency}, {"protocols", benchmarkProtocols}, {"features", benchmarkFeatures}, {"scale", benchmarkScale}} {
		if len(names) == 0 || slices.Contains(names, part.name) {
			fmt.Printf("\n## %s\n\n", part.name)
			part.run(c)
		}
	}
	return !c.missed
}

func isRowSelected(title string) bool { return regexp.MustCompile(*rows).MatchString(title) }

func computeMedian(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

// formatResult formats a measurement. Unless met is true, it marks it as MISSED and fails the run.
func (c *comparison) formatResult(met bool, format string, args ...any) string {
	if !met {
		c.missed, format = true, format+" MISSED"
	}
	return fmt.Sprintf(format, args...)
}
