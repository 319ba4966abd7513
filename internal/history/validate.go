package history

import (
	"math"
	"slices"
	"time"

	"github.com/watertight-go/hull/internal/timeline"
)

// encoding/json decodes times and numbers that it cannot encode again once they are merged. One such record would
// fail every query that includes it, so it is skipped as damaged.
const (
	maxMagnitude = 1e18 // of a rate or latency, so that weighted sums stay finite

	minYear, maxYear = 1, 9998 // so that the year has four digits in any time zone
	maxZoneOffset    = 24 * time.Hour
)

func isValidTime(t time.Time) bool {
	_, offsetSeconds := t.Zone()
	return t.Year() >= minYear && t.Year() <= maxYear && (time.Duration(offsetSeconds)*time.Second).Abs() < maxZoneOffset
}

func isValidReport(r *timeline.Report) bool {
	in := &r.Incident
	times := []time.Time{r.UpdatedAt, in.StartTime, in.EndTime, in.LastDegradedAt, in.Cause.Change.Time}
	for _, e := range slices.Concat(in.Changes, in.Actions) {
		times = append(times, e.Time)
	}
	numbers := []float64{in.BaselineLoad, in.PeakLoad, in.Cause.Own.Mean, in.Cause.Rest.Mean}
	for _, outlier := range in.Outliers {
		numbers = append(numbers, outlier.Own.Mean, outlier.Rest.Mean)
	}
	for _, key := range in.WorstKeys {
		numbers = append(numbers, key.Mean)
	}
	return r.Process != "" && !in.StartTime.IsZero() &&
		!slices.ContainsFunc(times, func(t time.Time) bool { return !isValidTime(t) }) &&
		!slices.ContainsFunc(numbers, func(n float64) bool { return math.Abs(n) > maxMagnitude })
}
