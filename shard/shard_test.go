package shard_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"testing"

	"github.com/watertight-go/hull/internal/testutil/expect"
	"github.com/watertight-go/hull/shard"
)

func generateNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func reverseCopy(names []string) []string {
	names = slices.Clone(names)
	slices.Reverse(names)
	return names
}

func newShuffleLookup(t *testing.T, hosts []string, size int) func(string) []string {
	s, err := shard.NewShuffle(hosts, size)
	expect.NoError(t, err)
	return newNameLookup(hosts, s.Of)
}

func newCellsLookup(t *testing.T, hosts []string, count int) func(string) []string {
	c, err := shard.NewCells(hosts, count)
	expect.NoError(t, err)
	return newNameLookup(hosts, c.Of)
}

func newNameLookup(hosts []string, lookUp func(string) []int) func(string) []string {
	return func(tenant string) (names []string) {
		for _, i := range lookUp(tenant) {
			names = append(names, hosts[i])
		}
		slices.Sort(names)
		return names
	}
}

func subtract(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return slices.Contains(b, name) })
}

// If this fails, replicas of two releases would disagree. Never change the values.
func TestGoldenShardsInAnyHostOrder(t *testing.T) {
	for _, hosts := range [][]string{generateNames("h", 2048), reverseCopy(generateNames("h", 2048))} {
		for tenant, expected := range map[string]string{
			"acme":    "[h1432 h1709 h1872 h929] [h1411 h669 h740]",
			"globex":  "[h1393 h15 h1731 h603] [h1638 h433 h546]",
			"münchen": "[h1350 h1384 h172 h385] [h1760 h218 h747]",
		} {
			expect.Equal(t, tenant, fmt.Sprint(newShuffleLookup(t, hosts, 4)(tenant), newCellsLookup(t, hosts, 600)(tenant)), expected)
		}
	}
}

// The digest covers 240,000 shards. Never change it.
func TestGoldenDigestOfShuffleShards(t *testing.T) {
	digest, tenants := sha256.New(), generateNames("tenant-", 20_000)
	for _, hostCount := range []int{17, 18, 259, 2048} {
		for _, size := range []int{1, 4, 17} {
			s, err := shard.NewShuffle(generateNames("h", hostCount), size)
			expect.NoError(t, err)
			for _, tenant := range tenants {
				digest.Write(fmt.Append(nil, s.Of(tenant)))
			}
		}
	}
	expect.Equal(t, "digest", fmt.Sprintf("%x", digest.Sum(nil)[:16]), "682c9e79d4f5ae785631908d823a5d17")
}

func BenchmarkShuffleOf2048Hosts(b *testing.B) {
	s, _ := shard.NewShuffle(generateNames("h", 2048), 4)
	tenants := generateNames("tenant-", 4096)
	for i := 0; b.Loop(); i++ {
		s.Of(tenants[i%len(tenants)])
	}
}

func TestHostChangesReassignFewShardMembers(t *testing.T) {
	hosts := generateNames("h", 21)
	three, four := newShuffleLookup(t, hosts[:20], 3), newShuffleLookup(t, hosts[:20], 4)
	added, lost := newShuffleLookup(t, hosts, 3), newShuffleLookup(t, hosts[1:20], 3)
	reassignedCounts := map[string]int{}
	for _, tenant := range generateNames("t", 20_000) {
		old := three(tenant)
		expect.Equal(t, "hosts lost by growing", len(subtract(old, four(tenant))), 0)
		expect.Equal(t, "old hosts gained by adding one", len(subtract(subtract(added(tenant), old), hosts[20:])), 0)
		expect.Equal(t, "live hosts lost with h0", len(subtract(subtract(old, lost(tenant)), hosts[:1])), 0)
		for _, replacement := range subtract(lost(tenant), old) {
			reassignedCounts[replacement]++
		}
	}
	for _, host := range hosts[1:20] {
		expect.Between(t, "tenants taken over by "+host, reassignedCounts[host], 115, 200) // 158 on average
	}
}

func TestEveryPairIsEquallyLikely(t *testing.T) {
	lookUp, tenants := newShuffleLookup(t, generateNames("h", 8), 2), map[string]int{}
	for _, tenant := range generateNames("t", 28_000) {
		tenants[fmt.Sprint(lookUp(tenant))]++
	}
	expect.Equal(t, "pairs", len(tenants), 28)
	for pair, n := range tenants {
		expect.Between(t, "tenants on "+pair, n, 880, 1120)
	}
}

func TestCellsAreEvenDisjointAndStable(t *testing.T) {
	for hosts := 1; hosts <= 12; hosts++ {
		for count := 1; count <= hosts; count++ {
			lookUp, grown := newCellsLookup(t, generateNames("h", hosts), count), newCellsLookup(t, generateNames("h", hosts+1), count)
			cellOf := map[string]string{}
			for _, tenant := range generateNames("t", 200) {
				cell := lookUp(tenant)
				expect.Between(t, "cell size", len(cell), hosts/count, (hosts+count-1)/count)
				expect.Between(t, "hosts lost by adding one", len(subtract(cell, grown(tenant))), 0, 1)
				for _, host := range cell {
					if first, seen := cellOf[host]; seen {
						expect.Equal(t, "cell of "+host, cell[0], first)
					}
					cellOf[host] = cell[0]
				}
			}
			expect.Equal(t, "hosts in use", len(cellOf), hosts)
		}
	}
}

func TestBlastRadius(t *testing.T) {
	r, err := shard.BlastRadius(2048, 4)
	expect.NoError(t, err)
	expect.Equal(t, "shards", r.Shards.String(), "730862190080")
	expect.Equal(t, "chance of the same shard", r.Chance(4), 1/730862190080.0)
	for hosts := int64(1); hosts <= 12; hosts++ {
		for size := int64(1); size <= hosts; size++ {
			r, err := shard.BlastRadius(int(hosts), int(size))
			expect.NoError(t, err)
			for k := range size + 1 {
				expected := new(big.Int).Binomial(size, k).Int64() * new(big.Int).Binomial(hosts-size, size-k).Int64()
				expect.Equal(t, fmt.Sprint("sharing ", hosts, size, k), r.Sharing[k].Int64(), expected)
			}
		}
	}
}

func TestPlanIsDeterministicBalancedAndWithinMaxOverlap(t *testing.T) {
	hosts, tenants := generateNames("h", 64), generateNames("t", 150)
	for overlap := 1; overlap < 4; overlap++ {
		plan := shard.Plan{Hosts: hosts, Size: 4, MaxOverlap: overlap}
		first, err := plan.Assign(tenants[:80])
		expect.NoError(t, err)
		plan.Hosts = reverseCopy(hosts)
		again, err := plan.Assign(reverseCopy(tenants[:80]))
		expect.NoError(t, err)
		expect.Equal(t, "same plan in any order", maps.EqualFunc(first, again, slices.Equal), true)

		plan.Existing = first
		all, err := plan.Assign(tenants[40:])
		expect.NoError(t, err)
		for tenant, kept := range first {
			expect.Equal(t, tenant+" keeps its hosts", slices.Equal(all[tenant], kept), true)
		}
		load := map[string]int{}
		for i, a := range tenants {
			expect.Equal(t, "size", len(slices.Compact(all[a])), 4)
			for _, b := range tenants[:i] {
				expect.Between(t, "overlap", 4-len(subtract(all[a], all[b])), 0, overlap)
			}
			for _, host := range all[a] {
				load[host]++
			}
		}
		for _, host := range hosts {
			expect.Between(t, "tenants on "+host, load[host], 8, 11)
		}
	}
}

func TestFullErrorCountsTheAssignedTenants(t *testing.T) {
	for overlap, fit := range []int{4, 28} {
		plan := shard.Plan{Hosts: generateNames("h", 8), Size: 2, MaxOverlap: overlap}
		_, err := plan.Assign(generateNames("t", 30))
		full, ok := errors.AsType[*shard.FullError](err)
		if !ok {
			t.Fatalf("error = %v, expected a FullError", err)
		}
		expect.Equal(t, "error", *full, shard.FullError{Fit: fit, Tenants: 30})
	}
}

func getError[T any](_ T, err error) error { return err }

func TestBadInputNamesItsCause(t *testing.T) {
	hosts := generateNames("h", 3)
	assignExisting := func(existing map[string][]string) error {
		return getError(shard.Plan{Hosts: hosts, Size: 2, MaxOverlap: 1, Existing: existing}.Assign(nil))
	}
	for cause, err := range map[string]error{
		"at least one host":    getError(shard.NewShuffle(nil, 1)),
		"listed twice":         getError(shard.NewShuffle([]string{"a", "b", "a"}, 1)),
		"shard size is 0":      getError(shard.NewShuffle(hosts, 0)),
		"cells is 4":           getError(shard.NewCells(hosts, 4)),
		"limit of 16384":       getError(shard.BlastRadius(1<<30, 4)),
		"overlap is 2":         getError(shard.Plan{Hosts: hosts, Size: 2, MaxOverlap: 2}.Assign(nil)),
		"limit of 100000":      getError(shard.Plan{Hosts: hosts, Size: 1}.Assign(generateNames("t", shard.MaxTenants+1))),
		"not one of the hosts": assignExisting(map[string][]string{"a": {"gone"}}),
		`"a" and "b" already`:  assignExisting(map[string][]string{"a": hosts[:2], "b": hosts}),
	} {
		expect.Contains(t, fmt.Sprint(err), cause)
	}
}

func BenchmarkShuffle(b *testing.B) {
	s, err := shard.NewShuffle(generateNames("h", 2048), 4)
	expect.NoError(b, err)
	tenants := generateNames("t", 1024)
	for i := 0; b.Loop(); i++ {
		s.Of(tenants[i%len(tenants)])
	}
}
