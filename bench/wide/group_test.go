package wide

import (
	"context"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hulladmin"
	"github.com/watertight-go/hull/hullhttp"
)

const groupKeyCount = 10_000

// newGroup returns a group with the timeline enabled, and keys for it.
func newGroup(b *testing.B, config hull.Config) (group *hull.Group, keys []string) {
	registry := fixture.Must(hull.NewRegistry(hull.RegistryConfig{}))
	config.Keys.Max = groupKeyCount
	group = fixture.Must(registry.NewGroup("group", config))
	b.Cleanup(func() { registry.Remove("group") })
	b.Cleanup(hulladmin.New(registry, hulladmin.Config{}).Close)
	for i := range groupKeyCount {
		keys = append(keys, "customer-"+strconv.Itoa(i)+".example.com")
	}
	return group, keys
}

func readLiveHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what pools hold
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkGroupMemory reports the heap for each key just after its calls, and once it is idle. Use -benchtime 1x.
func BenchmarkGroupMemory(b *testing.B) {
	callFunction := func(group *hull.Group, key string) {
		fixture.Must(hull.Do(context.Background(), group.Get(key), returnImmediately))
	}
	sendRequest := func(group *hull.Group, key string) {
		request := fixture.Must(http.NewRequest(http.MethodPost, "http://"+key+"/hook", nil))
		_ = fixture.Must(hullhttp.Transport(group.Get(key), emptyResponder{}).RoundTrip(request)).Body.Close()
	}
	explicit := hull.Config{Bulkhead: hull.Bulkhead{Limit: 4}, Breaker: hull.Breaker{Window: 100}, Rate: hull.Rate{Limit: 1.0 / 3600, Burst: 100}}
	for _, test := range []struct {
		name   string
		config hull.Config
		call   func(*hull.Group, string)
	}{{"do", hull.Config{}, callFunction}, {"http", hull.Config{}, sendRequest}, {"http-spent-rate", explicit, sendRequest}} {
		b.Run(test.name, func(b *testing.B) {
			group, keys := newGroup(b, test.config)
			before := readLiveHeapBytes()
			for _, key := range keys {
				for range 3 {
					test.call(group, key)
				}
			}
			b.ReportMetric((readLiveHeapBytes()-before)/groupKeyCount, "B/active-key")
			time.Sleep(3 * time.Second) // two sweeps
			b.ReportMetric((readLiveHeapBytes()-before)/groupKeyCount, "B/idle-key")
			if count := group.Stats().Keys.Count; count != len(keys) {
				b.Fatalf("the group has %d keys, expected %d", count, len(keys))
			}
		})
	}
}

// BenchmarkGroupGet looks up one of 10,000 keys, and each in turn, beside a plain map.
func BenchmarkGroupGet(b *testing.B) {
	group, keys := newGroup(b, hull.Config{})
	plainMap := map[string]*hull.Compartment{}
	for _, key := range keys {
		plainMap[strings.Clone(key)] = group.Get(key) // as a caller's key would, it has another address
	}
	for _, usedCount := range []int{1, groupKeyCount} {
		for name, lookUp := range map[string]func(string) *hull.Compartment{"get": group.Get, "map": func(key string) *hull.Compartment { return plainMap[key] }} {
			b.Run(name+"-"+strconv.Itoa(usedCount), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if i == usedCount {
						i = 0
					}
					lookUp(keys[i])
				}
			})
		}
	}
	plain := newCompartments(b, 1, hull.Config{})[0]
	b.Run("do-plain", func(b *testing.B) {
		for b.Loop() {
			fixture.Must(hull.Do(context.Background(), plain, returnImmediately))
		}
	})
	b.Run("do-get", func(b *testing.B) {
		for b.Loop() {
			fixture.Must(hull.Do(context.Background(), group.Get(keys[0]), returnImmediately))
		}
	})
}

// BenchmarkGroupEviction calls more keys in turn than the group keeps, so that each call creates a compartment.
func BenchmarkGroupEviction(b *testing.B) {
	for _, keyCount := range []int{groupKeyCount, 10 * groupKeyCount} {
		group, keys := newGroup(b, hull.Config{})
		for i := len(keys); i < keyCount; i++ {
			keys = append(keys, "other-"+strconv.Itoa(i)+".example.com")
		}
		call := func(key string) error {
			return discardResult(hull.Do(context.Background(), group.Get(key), returnImmediately))
		}
		for _, key := range keys[:groupKeyCount] {
			fixture.Check(call(key))
		}
		runInTurn(b, strconv.Itoa(keyCount), keys, call)
	}
}
