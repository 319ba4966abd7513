package shard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// MaxHosts is the maximum number of hosts.
const MaxHosts = 16384

type host struct {
	name  string
	hash  uint64
	index int // in the caller's list
}

// sortByHash returns the hosts in an order that does not depend on that of names.
func sortByHash(names []string) ([]host, error) {
	if err := checkHosts(len(names)); err != nil {
		return nil, err
	}
	hosts := make([]host, len(names))
	for i, name := range names {
		hosts[i] = host{name, xxhash.Sum64String(name), i}
	}
	slices.SortFunc(hosts, func(a, b host) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), strings.Compare(a.name, b.name))
	})
	for i, h := range hosts[1:] {
		if h.name == hosts[i].name {
			return nil, fmt.Errorf("host %q is listed twice", h.name)
		}
	}
	return hosts, nil
}

func checkHosts(hosts int) error {
	if hosts < 1 {
		return errors.New("there must be at least one host")
	}
	if hosts > MaxHosts {
		return fmt.Errorf("%d hosts are more than the limit of %d", hosts, MaxHosts)
	}
	return nil
}

func checkCount(label string, n, hosts int) error {
	if n < 1 || n > hosts {
		return fmt.Errorf("%s is %d; it must be from 1 to the number of hosts, which is %d", label, n, hosts)
	}
	return nil
}

// mix is the SplitMix64 finalizer. Changing it would reassign every tenant.
func mix(x uint64) uint64 { return finishMix(multiplyMix(beginMix(x))) }

// beginMix distributes over XOR: beginMix(a^b) is beginMix(a)^beginMix(b).
func beginMix(x uint64) uint64 { return x ^ x>>30 }

func multiplyMix(x uint64) uint64 {
	x *= 0xbf58476d1ce4e5b9
	return (x ^ x>>27) * 0x94d049bb133111eb
}

// finishMix changes none of stableBits.
func finishMix(x uint64) uint64 { return x ^ x>>31 }

const stableBits uint64 = (1<<31 - 1) << 33
