package spool

import (
	"io"
	"strings"
	"testing"

	"github.com/watertight-go/hull/internal/process/resource"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

type descriptorCounter struct{ free int }

func (d *descriptorCounter) TryAcquireFile() bool {
	if d.free == 0 {
		return false
	}
	d.free--
	return true
}

func (d *descriptorCounter) ReleaseFile() { d.free++ }

func TestBufferSpillsToFileAndReturnsItsQuota(t *testing.T) {
	var memory, disk resource.Pool
	memory.SetCapacity(8 << 10)
	disk.SetCapacity(20_000)
	descriptors := &descriptorCounter{free: 1}
	quota := &Quota{memory.Open(), disk.Open(), descriptors}
	b, expected := New(quota, MaxMemoryBytes), ""
	var err error
	for letter := 'a'; err == nil; letter++ {
		var n int
		chunk := strings.Repeat(string(letter), 3000)
		n, err = b.Write([]byte(chunk))
		expected += chunk[:n]
	}
	expect.ErrorIs(t, err, errDiskQuota)
	expect.Equal(t, "size", b.Size(), 12_000+18_000)
	actual, err := io.ReadAll(io.NewSectionReader(b, 0, b.Size()))
	expect.NoError(t, err)
	expect.Equal(t, "content is intact", string(actual) == expected, true)

	second := New(quota, MaxMemoryBytes+1)
	expect.ErrorIs(t, second.Reserve(1), errDescriptorQuota)
	second.Close()
	b.Close()
	b.Close()
	expect.Equal(t, "charged bytes", memory.CountUsed()+disk.CountUsed(), 0)
	expect.Equal(t, "free descriptors", descriptors.free, 1)
}

func TestReusedMemoryHoldsNoBytesOfAnEarlierBody(t *testing.T) {
	var memory, disk resource.Pool
	memory.SetCapacity(8 * MaxMemoryBytes)
	quota := &Quota{memory.Open(), disk.Open(), &descriptorCounter{}}
	for index, size := range []int{MaxMemoryBytes, 600_000, minPooledBytes + 1, minPooledBytes, minPooledBytes - 1, MaxMemoryBytes} {
		b, expected := New(quota, int64(size)), strings.Repeat(string(rune('a'+index)), size)
		for offset := 0; offset < size; offset += 10_000 {
			_, err := b.Write([]byte(expected[offset:min(offset+10_000, size)]))
			expect.NoError(t, err)
		}
		actual, err := io.ReadAll(io.NewSectionReader(b, 0, 2*MaxMemoryBytes))
		expect.NoError(t, err)
		expect.Equal(t, "content is intact", string(actual) == expected, true)
		b.Close()
		b.Close()
	}
	expect.Equal(t, "charged bytes", memory.CountUsed(), 0)
}
