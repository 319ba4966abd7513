package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/watertight-go/hull/internal/timeline"
)

const (
	// The bounds of a ReportSet. Queries return 50 incidents, and a typical report has 2 KiB.
	maxReportSetBytes        = 12 << 20
	maxReportsPerCompartment = 1024

	// maxReportBytes bounds a report as JSON, on disk and in Redis.
	maxReportBytes = 64 << 10

	// minorRetention is how long a minor report waits for another replica's report of the same incident.
	minorRetention = time.Minute
)

// sizedReport is a report with the size of its JSON.
type sizedReport struct {
	*timeline.Report
	size int
}

func decodeReport(encoded []byte) (sizedReport, bool) {
	report := sizedReport{&timeline.Report{}, len(encoded)}
	ok := len(encoded) <= maxReportBytes+len("\n") && json.Unmarshal(encoded, report.Report) == nil
	return report, ok && isValidReport(report.Report)
}

// encodeReport drops the later actions of a report that exceeds maxReportBytes.
func encodeReport(report *timeline.Report) (encoded []byte, fitted *timeline.Report) {
	for {
		encoded, _ = json.Marshal(report) // nil for a NaN, which readers skip
		if len(encoded) <= maxReportBytes || len(report.Incident.Actions) == 0 {
			return encoded, report
		}
		shorter := *report
		shorter.Incident.Actions = report.Incident.Actions[:len(report.Incident.Actions)/2]
		report = &shorter
	}
}

// ReportSet holds the latest version of each report, within fixed bounds. Its zero value is
// empty. It is not safe for concurrent use.
type ReportSet struct {
	byCompartment map[string][]sizedReport // each ordered by start time
	size          int
}

// Add inserts report, unless the set has a later version of it.
func (s *ReportSet) Add(report *timeline.Report) {
	encoded, report := encodeReport(report)
	s.add(sizedReport{report, len(encoded)})
}

func (s *ReportSet) add(report sizedReport) {
	name := report.Incident.Compartment
	if slices.ContainsFunc(s.byCompartment[name], func(held sizedReport) bool {
		return held.IsSameIncident(report.Report) && (held.UpdatedAt.After(report.UpdatedAt) || held.UpdatedAt.Equal(report.UpdatedAt) && !held.IsOngoing())
	}) {
		return
	}
	s.removeFunc(name, func(held sizedReport) bool { return held.IsSameIncident(report.Report) })
	if s.byCompartment == nil {
		s.byCompartment = map[string][]sizedReport{}
	}
	reports := s.byCompartment[name]
	index, _ := slices.BinarySearchFunc(reports, report.Incident.StartTime, func(held sizedReport, t time.Time) int { return held.Incident.StartTime.Compare(t) })
	s.byCompartment[name], s.size = slices.Insert(reports, index, report), s.size+report.size
	if len(reports) == maxReportsPerCompartment {
		s.evictOldest(name)
	}
	for s.size > maxReportSetBytes {
		s.evictOldest(s.findLargestCompartment()) // so that one cannot evict another's incidents
	}
}

func (s *ReportSet) removeFunc(compartment string, shouldRemove func(sizedReport) bool) {
	kept := slices.DeleteFunc(s.byCompartment[compartment], func(report sizedReport) bool {
		isRemoved := shouldRemove(report)
		if isRemoved {
			s.size -= report.size
		}
		return isRemoved
	})
	if len(kept) == 0 {
		delete(s.byCompartment, compartment)
	} else {
		s.byCompartment[compartment] = kept
	}
}

func (s *ReportSet) evictOldest(compartment string) {
	oldest := s.byCompartment[compartment][0]
	s.removeFunc(compartment, func(report sizedReport) bool { return report == oldest })
}

func (s *ReportSet) findLargestCompartment() (largest string) {
	largestCount := 0
	for name, reports := range s.byCompartment {
		if len(reports) > largestCount {
			largest, largestCount = name, len(reports)
		}
	}
	return largest
}

// removeExpired removes the reports older than maxAge, and the minor ones that belong to no incident.
func (s *ReportSet) removeExpired(now time.Time, maxAge time.Duration) {
	for name, reports := range s.byCompartment {
		majorReports := slices.DeleteFunc(slices.Clone(reports), func(report sizedReport) bool { return report.IsMinor })
		s.removeFunc(name, func(report sizedReport) bool {
			age := now.Sub(report.UpdatedAt)
			return age > maxAge || report.IsMinor && age > minorRetention && !slices.ContainsFunc(majorReports, report.isNear)
		})
	}
}

func (r sizedReport) isNear(other sizedReport) bool {
	return r.Incident.StartTime.Before(other.UpdatedAt.Add(minorRetention)) && other.Incident.StartTime.Before(r.UpdatedAt.Add(minorRetention))
}

// List returns the reports, which must not be modified.
func (s *ReportSet) List() []*timeline.Report {
	all := []*timeline.Report{}
	for _, reports := range s.byCompartment {
		for _, report := range reports {
			all = append(all, report.Report)
		}
	}
	return all
}
