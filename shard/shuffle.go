package shard

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Shuffle assigns shuffle shards by rendezvous hashing: a tenant gets the hosts with the highest
// hash scores. So a larger size only adds hosts to a shard, and adding or removing a host changes
// at most one member of it. It is safe for concurrent use.
type Shuffle struct {
	hosts  []host
	hashes []uint64 // beginMix of each host's hash, packed, since every lookup reads them all
	size   int
}

// NewShuffle returns a Shuffle that gives each tenant size of the hosts.
func NewShuffle(hosts []string, size int) (*Shuffle, error) {
	sorted, err := sortByHash(hosts)
	if err != nil {
		return nil, err
	}
	if err := checkCount("the shard size", size, len(hosts)); err != nil {
		return nil, err
	}
	s := &Shuffle{hosts: sorted, size: size}
	for _, h := range sorted {
		s.hashes = append(s.hashes, beginMix(h.hash))
	}
	return s, nil
}

// Size is the number of hosts in a shard.
func (s *Shuffle) Size() int { return s.size }

// Of returns the tenant's hosts as ascending indexes into the list given to [NewShuffle].
func (s *Shuffle) Of(tenant string) []int {
	seed := xxhash.Sum64String(tenant)
	best := make(minHeap, 0, 16) // typical sizes stay on the stack
	for _, h := range s.hosts[:s.size] {
		best = append(best, scoredHost{mix(seed ^ h.hash), h.index})
	}
	for i := s.size/2 - 1; i >= 0; i-- {
		best.siftDown(i)
	}
	for i := s.size; ; i++ {
		if i += findCandidate(s.hashes[i:], beginMix(seed), best[0].score&stableBits); i == len(s.hashes) {
			break
		}
		if score := mix(seed ^ s.hosts[i].hash); score > best[0].score {
			best[0] = scoredHost{score, s.hosts[i].index}
			best.siftDown(0)
		}
	}
	shard := make([]int, s.size)
	for i, b := range best {
		shard[i] = b.index
	}
	slices.Sort(shard)
	return shard
}

// findCandidate returns the index of the first hash whose score may reach threshold, or len(hashes).
// hashes and seed are results of beginMix, and threshold has only stableBits.
// Inlined, its loop would spill registers.
//
//go:noinline
func findCandidate(hashes []uint64, seed, threshold uint64) int {
	for i, hash := range hashes {
		if multiplyMix(seed^hash) >= threshold {
			return i
		}
	}
	return len(hashes)
}

type scoredHost struct {
	score uint64
	index int
}

// minHeap is a binary heap ordered by score. container/heap would allocate on every request.
type minHeap []scoredHost

func (h minHeap) siftDown(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].score < h[child].score {
			child++
		}
		if h[i].score <= h[child].score {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
