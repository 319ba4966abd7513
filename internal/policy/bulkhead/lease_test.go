package bulkhead_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
)

type leasedSlot struct {
	lease    *bulkhead.Lease
	excluded bool
}

func TestLeasesNeitherExceedNorLeakSlots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 20).Draw(t, "capacity")
		f := newFixture(bulkhead.Settings{Capacity: capacity, Adaptive: rapid.Bool().Draw(t, "adaptive"), MaxWait: time.Second})
		partition, leases := f.Partition(0, 0), []*bulkhead.Lease{{}, {}, {}}
		var leased []leasedSlot
		takeLeased := func(t *rapid.T) leasedSlot {
			if len(leased) == 0 {
				t.Skip("no slot is leased")
			}
			index := rapid.IntRange(0, len(leased)-1).Draw(t, "index")
			slot := leased[index]
			leased = slices.Delete(leased, index, index+1)
			return slot
		}
		adopt := func(slot leasedSlot) {
			if f.slots = append(f.slots, partition.Adopt(f.now, slot.lease, "tenant", slot.excluded)); slot.excluded {
				partition.Include(f.now)
			}
		}
		partition.BeginLeasing()
		t.Repeat(map[string]func(*rapid.T){
			"renew": func(t *rapid.T) { partition.Renew(f.now, rapid.SampledFrom(leases).Draw(t, "lease"), len(leases)) },
			"acquire leased": func(t *rapid.T) {
				lease := rapid.SampledFrom(leases).Draw(t, "lease")
				if _, ok := lease.TryAcquire(f.now); ok {
					slot := leasedSlot{lease, rapid.Bool().Draw(t, "excluded")}
					if leased = append(leased, slot); slot.excluded {
						lease.Exclude(f.now)
					}
				}
			},
			"release leased": func(t *rapid.T) { slot := takeLeased(t); slot.lease.Release(f.now, slot.excluded) },
			"adopt":          func(t *rapid.T) { adopt(takeLeased(t)) },
			"acquire":        func(*rapid.T) { f.startCall(0, bulkhead.Claim{}) },
			"release": func(*rapid.T) {
				if len(f.slots) > 0 {
					f.finishCall(0)
				}
			},
			"": func(t *rapid.T) {
				if f.now += time.Millisecond; len(leased)+len(f.slots) > capacity {
					t.Fatalf("%d leased and %d other slots are held, with a capacity of %d", len(leased), len(f.slots), capacity)
				}
			},
		})
		for _, slot := range leased {
			adopt(slot)
		}
		for _, lease := range leases {
			partition.Revoke(f.now, lease)
		}
		partition.EndLeasing()
		if held := len(f.slots); f.InFlight() != held || partition.Active() != held || partition.CountFreeSlots() != capacity-held {
			t.Fatalf("InFlight = %d, Active = %d and %d are free, with %d of %d slots held", f.InFlight(), partition.Active(), partition.CountFreeSlots(), held, capacity)
		}
	})
}
