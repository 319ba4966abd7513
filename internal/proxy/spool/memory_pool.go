package spool

import (
	"math/bits"
	"sync"
)

// minPooledBytes is the size from which allocating, clearing and collecting memory costs more than filling it.
const minPooledBytes = 32 << 10

// memoryPools has a pool for each power of two up to MaxMemoryBytes, by its bit length. The garbage collector
// frees a slice that stays unused for two cycles.
var memoryPools = make([]sync.Pool, bits.Len(MaxMemoryBytes)+1)

// roundCapacity returns the least capacity from size up that allocateMemory accepts.
func roundCapacity(size int64) int64 {
	if size < minPooledBytes {
		return size
	}
	return 1 << bits.Len64(uint64(size-1))
}

// allocateMemory returns an empty slice. capacity must be a result of roundCapacity.
func allocateMemory(capacity int64) []byte {
	if capacity >= minPooledBytes {
		if memory, ok := memoryPools[bits.Len64(uint64(capacity))].Get().(*[]byte); ok {
			return *memory
		}
	}
	return make([]byte, 0, capacity)
}

// freeMemory takes nil or a result of allocateMemory, which must not be used again.
func freeMemory(memory []byte) {
	if cap(memory) >= minPooledBytes {
		memoryPools[bits.Len(uint(cap(memory)))].Put(new(memory[:0]))
	}
}
