package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/watertight-go/hull/internal/timeline"
)

// maxReadBytes bounds, for each stream, what one pass decodes, and so its time and memory. The
// newest segments are read first.
var maxReadBytes = map[stream]int64{incidentStream: maxReportSetBytes, ongoingStream: 8 << 20, eventStream: 4 << 20, seriesStream: 64 << 20}

// maxLineOverrun is how far a segment may exceed maxSegmentBytes, because a write is never split.
const maxLineOverrun = 16 << 20

// cursor is the position of a reader in one segment.
type cursor struct {
	offset       int64
	compartments []string // of a series segment
}

// reader reads the segments of other processes. It is not safe for concurrent use.
type reader struct {
	directory  string
	ownProcess string
	cursors    map[segment]*cursor // nil before the first pass
}

// selection limits what a reader returns.
type selection struct {
	reportsSince, eventsSince time.Time // zero for none
	seriesFrom, seriesTo      time.Time // zero for none
	compartment               string    // of the series, or empty for all
}

// contents is the result of one pass.
type contents struct {
	reports  []sizedReport
	events   map[string][]timeline.Event
	seconds  map[string][]timeline.Second
	segments int // of other processes, read or not
}

// readNew returns the records written since the last call. An error concerns single segments, and
// the others are still returned.
func (r *reader) readNew(selected selection) (contents, error) {
	segments, err := listSegments(r.directory)
	found := contents{events: map[string][]timeline.Event{}, seconds: map[string][]timeline.Second{}}
	cursors, readBytes := map[segment]*cursor{}, map[stream]int64{}
	for _, s := range slices.Backward(segments) {
		if s.process == r.ownProcess {
			continue
		}
		if found.segments++; !selected.includes(s) {
			continue
		}
		c := r.cursors[s]
		if c == nil {
			c = &cursor{}
		}
		if cursors[s] = c; readBytes[s.stream] >= maxReadBytes[s.stream] {
			c.offset = skippedOffset
		}
		lines, readErr := c.readLines(filepath.Join(r.directory, s.formatName()))
		if readErr != nil && !errors.Is(readErr, fs.ErrNotExist) { // its writer or retention has removed it
			err = readErr
		}
		readBytes[s.stream] += int64(len(lines))
		found.decode(s.stream, c, lines, selected)
	}
	r.cursors = cursors
	return found, err
}

func (s selection) includes(candidate segment) bool {
	since := s.reportsSince
	switch candidate.stream {
	case eventStream:
		since = s.eventsSince
	case seriesStream:
		if since = s.seriesFrom; candidate.startTime.After(s.seriesTo.Add(time.Second)) {
			return false
		}
	}
	return !since.IsZero() && !candidate.endsBefore(since)
}

// skippedOffset marks a segment that is never read again.
const skippedOffset = -1

// readLines returns the complete lines after the cursor, without the header, and advances it.
func (c *cursor) readLines(path string) ([]byte, error) {
	if c.offset == skippedOffset {
		return nil, nil
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() <= c.offset {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read from
	lines := make([]byte, min(info.Size()-c.offset, maxSegmentBytes+maxLineOverrun))
	size, err := file.ReadAt(lines, c.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	lines = lines[:bytes.LastIndexByte(lines[:size], '\n')+1]
	isAtStart := c.offset == 0
	if c.offset += int64(len(lines)); !isAtStart || len(lines) == 0 {
		return lines, nil
	}
	var header segmentHeader
	firstLine, lines, _ := bytes.Cut(lines, []byte("\n"))
	if json.Unmarshal(firstLine, &header) == nil && header.Version > formatVersion {
		c.offset = skippedOffset
		return nil, fmt.Errorf("%s has format version %d, and this release reads up to %d", path, header.Version, formatVersion)
	}
	return lines, nil
}

func (found *contents) decode(stream stream, c *cursor, lines []byte, selected selection) {
	if stream == ongoingStream {
		found.decodeLastOngoing(lines, selected)
		return
	}
	for line := range bytes.Lines(lines) {
		switch stream {
		case incidentStream:
			if report, ok := decodeReport(line); ok && report.UpdatedAt.After(selected.reportsSince) {
				found.reports = append(found.reports, report)
			}
		case eventStream:
			var e timeline.Event
			if json.Unmarshal(line, &e) == nil && isValidTime(e.Time) && e.Time.After(selected.eventsSince) {
				found.events[e.Compartment] = append(found.events[e.Compartment], e)
			}
		case seriesStream:
			found.decodeSeries(c, line, selected)
		}
	}
}

func (found *contents) decodeLastOngoing(lines []byte, selected selection) {
	for _, line := range slices.Backward(slices.Collect(bytes.Lines(lines))) {
		var encodedReports []json.RawMessage
		if json.Unmarshal(line, &encodedReports) != nil {
			continue
		}
		for _, encoded := range encodedReports {
			if report, ok := decodeReport(encoded); ok && report.UpdatedAt.After(selected.reportsSince) {
				found.reports = append(found.reports, report)
			}
		}
		return
	}
}

func (found *contents) decodeSeries(c *cursor, line []byte, selected selection) {
	record, err := decodeSeriesRecord(line)
	if err != nil {
		return
	}
	if record.Compartments != nil {
		c.compartments = record.Compartments
	}
	if record.Unix < selected.seriesFrom.Unix() || record.Unix > selected.seriesTo.Unix() {
		return
	}
	row := record.Row
	for _, name := range c.compartments {
		var ok bool
		second := timeline.Second{Unix: record.Unix}
		if row, ok = decodeSecond(row, &second); !ok {
			return
		}
		if selected.compartment == "" || selected.compartment == name {
			found.seconds[name] = append(found.seconds[name], second)
		}
	}
}
