package history

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/internal/timeline"
)

// A pass may allocate maxBaseAllocation, and maxAllocationPerByte for each byte of its files. The worst case is a
// row of empty seconds, each of which is stored in one byte.
const maxBaseAllocation, maxAllocationPerByte = 4 << 20, 1024

var fixtureStartTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func readFixtureRange(directory string) contents {
	from, to := fixtureStartTime, fixtureStartTime.Add(5*time.Minute)
	// The only error is a later format version, which skips that file.
	found, _ := (&reader{directory: directory}).readNew(selection{reportsSince: from, eventsSince: from, seriesFrom: from, seriesTo: to})
	return found
}

// checkQueries fails if the admin API could not encode its responses.
func checkQueries(t *testing.T, found contents) {
	var set ReportSet
	for _, report := range found.reports {
		set.add(report)
	}
	_, err := json.Marshal(timeline.MergeReports(set.List(), timeline.Query{MaxCount: 50, Now: fixtureStartTime}))
	expect.NoError(t, err)
	for _, events := range found.events {
		_, err = json.Marshal(timeline.TrimEvents(events))
		expect.NoError(t, err)
	}
	_, err = json.Marshal(timeline.MergeSeconds(found.seconds["payments"], fixtureStartTime.Unix(), fixtureStartTime.Unix()+20))
	expect.NoError(t, err)
	set.removeExpired(fixtureStartTime.Add(time.Hour), time.Minute)
}

func hasPrefix[T any](records, prefix []T) bool {
	return len(prefix) == 0 || len(records) >= len(prefix) && reflect.DeepEqual(records[:len(prefix)], prefix)
}

func measureAllocation(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// FuzzSegment reads arbitrary bytes as the end of an intact segment, as a whole segment and as a forced breaker.
func FuzzSegment(f *testing.F) {
	const intactLineCount = 5
	streams := []stream{incidentStream, ongoingStream, eventStream, seriesStream}
	intactContents := map[stream][]byte{}
	for i, s := range streams {
		content, err := os.ReadFile(listFiles(f, "testdata/v1", string(s)+"-*")[0])
		expect.NoError(f, err)
		lines := bytes.SplitAfter(content, []byte("\n"))
		intactContents[s] = bytes.Join(lines[:min(len(lines), intactLineCount)], nil)
		f.Add(uint8(i), intactContents[s])
		f.Add(uint8(i), bytes.ReplaceAll(lines[1], []byte("UTSBY2HN7ZAH"), []byte("OTHER"))) // merges with the intact report
	}
	f.Add(uint8(0), []byte(`{"compartment":"payments","state":"open","forced":"2000-01-01T00:01:48Z","saved":"2000-01-01T00:01:48Z"}`))
	for _, fields := range []string{
		`"normal_per_second":1e308,"peak_per_second":1e308`,
		`"cause":{"kind":"version","name":"v42","symptom":"errors","own":{"attempts":50,"mean_ms":1e308}}`,
		`"ended":"9999-12-31T23:59:59-23:00"`,
	} {
		report := `","updated":"2000-01-01T00:00:26Z","incident":{"compartment":"payments","began":"2000-01-01T00:00:10Z",` + fields + "}}\n"
		f.Add(uint8(0), []byte(`{"process":"A","replica":"a`+report+`{"process":"B","replica":"b`+report))
	}
	f.Add(uint8(2), []byte(`{"time":"2000-01-03T00:00:10+24:00","kind":"mark"}`+"\n"))

	directory := f.TempDir()
	f.Fuzz(func(t *testing.T, streamIndex uint8, data []byte) {
		s := streams[int(streamIndex)%len(streams)]
		path := filepath.Join(directory, segment{s, fixtureStartTime, "P"}.formatName())
		defer os.Remove(path) //nolint:errcheck // in a temporary directory
		writeAndRead := func(content []byte) (found contents) {
			expect.NoError(t, os.WriteFile(path, content, fileMode))
			allocatedBytes := measureAllocation(func() { found = readFixtureRange(directory) })
			expect.Between(t, "allocated bytes", allocatedBytes, 0, maxBaseAllocation+maxAllocationPerByte*len(content))
			return found
		}
		intact, extended := writeAndRead(intactContents[s]), writeAndRead(append(bytes.Clone(intactContents[s]), data...))
		expect.Between(t, "intact records", len(intact.reports)+len(intact.events)+len(intact.seconds), 1, intactLineCount)
		// A later line of the ongoing stream replaces the earlier ones.
		expect.Equal(t, "intact reports are kept", s == ongoingStream || hasPrefix(extended.reports, intact.reports), true)
		expect.Equal(t, "intact events are kept", hasPrefix(extended.events["payments"], intact.events["payments"]), true)
		expect.Equal(t, "intact seconds are kept", hasPrefix(extended.seconds["payments"], intact.seconds["payments"]), true)
		checkQueries(t, extended)

		checkQueries(t, writeAndRead(data))
		if forced, ok := readForcedFile(path); ok {
			expect.Equal(t, "the forced state is open or closed", forced.State == "open" || forced.State == "closed", true)
		}
	})
}
