package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/watertight-go/hull/bench/internal/fixture"
)

var benchmarkLine = regexp.MustCompile(`Benchmark(\w+)/(hull|failsafe-go|by-hand)(?:-(\d))?\s+\d+\s+([\d.]+) ns/op\s+\d+ B/op\s+(\d+) allocs`)

// benchmarkLibrary runs the benchmarks of package calls. With two cores, both share one executor.
func benchmarkLibrary(c *comparison) {
	binary := filepath.Join(c.Dir, "calls.test")
	fixture.Check(exec.CommandContext(c.ctx, "go", "test", "-c", "-o", binary, "github.com/watertight-go/hull/bench/calls").Run())
	type cell struct{ row, targetName, cores string }
	times, allocations := map[cell][]float64{}, map[cell]string{}
	// Time slices are short, so that other load on the host affects all targets equally.
	const slicesPerRound = 5
	for range *rounds * slicesPerRound {
		out := fixture.Must(exec.CommandContext(c.ctx, binary, "-test.bench", "IgnoresContext|SelectsOnDone|DerivesChild|Refused$", "-test.cpu", "1,2", "-test.benchtime", "100ms").Output())
		for _, m := range benchmarkLine.FindAllStringSubmatch(string(out), -1) {
			key := cell{m[1], m[2], cmp.Or(m[3], "1")}
			times[key], allocations[key] = append(times[key], fixture.Must(strconv.ParseFloat(m[4], 64))), m[5]
		}
	}
	printHeader("Callee", "Cores", "Hull, ns (allocations)", "failsafe-go", "By hand", "failsafe-go / Hull", "By hand / Hull")
	for _, row := range []struct {
		name, title      string
		failsafe, byHand float64 // targets
	}{
		{"IgnoresContext", "Ignores its context", 7, 2.5},
		{"SelectsOnDone", "Selects on `Done()`", 5, 2},
		{"DerivesChild", "Derives a child, as net/http does", 2, 1},
		{"Refused", "Is refused", 15, 0},
	} {
		for _, cores := range []string{"1", "2"} {
			cells, durations := []string{row.title, cores}, [][]float64{}
			for _, targetName := range []string{"hull", "failsafe-go", "by-hand"} {
				key := cell{row.name, targetName, cores}
				durations = append(durations, times[key])
				cells = append(cells, fmt.Sprintf("%.0f (%s)", computeMedian(times[key]), allocations[key]))
			}
			for i, target := range []float64{row.failsafe, row.byHand} {
				ratio := computeMedianRatio(durations[i+1], durations[0])
				cells = append(cells, c.formatResult(ratio >= target, "%.1fx", ratio))
			}
			printRow(cells...)
		}
	}
}

// computeMedianRatio pairs the results by time slice, so that both sides of a ratio have the same host load.
func computeMedianRatio(peer, own []float64) float64 {
	ratios := make([]float64, len(own))
	for index := range own {
		ratios[index] = peer[index] / own[index]
	}
	return computeMedian(ratios)
}
