// Package spool holds a body in memory or in a temporary file, within a quota.
package spool

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/watertight-go/hull/internal/process/resource"
)

const (
	// MaxMemoryBytes is the size of the largest body that is kept in memory.
	MaxMemoryBytes = 1 << 20

	// unchargedBytes of memory are exempt from the quota, so that a small body never needs a file.
	unchargedBytes = 4 << 10
)

var (
	errDiskQuota       = errors.New("the compartment's quota of clients.buffer_disk_bytes is exhausted")
	errDescriptorQuota = errors.New("the compartment's quota of file descriptors is exhausted")
)

// Descriptors is charged for each open temporary file.
type Descriptors interface {
	// TryAcquireFile charges one descriptor, unless that would exceed the quota.
	TryAcquireFile() bool

	// ReleaseFile undoes one charge.
	ReleaseFile()
}

// Quota is what a Buffer is charged to.
type Quota struct {
	Memory, Disk *resource.Account // in bytes
	Descriptors  Descriptors
}

// Buffer is an append-only copy of a body. Its first bytes are in memory, and any
// that do not fit there in a file. It is safe for concurrent use, and must be closed.
type Buffer struct {
	quota   *Quota
	maxSize int64

	mu                         sync.Mutex
	memory                     []byte
	file                       *os.File // or nil
	isUnlinked                 bool
	fileSize                   int64
	chargedMemory, chargedDisk int64
	closed                     bool
}

// New returns a Buffer for a body of maxSize bytes. It is charged as they are
// written, so a client cannot exhaust the quota by only announcing a body.
func New(quota *Quota, maxSize int64) *Buffer { return &Buffer{quota: quota, maxSize: maxSize} }

// Reserve acquires storage for byteCount more bytes.
func (b *Buffer) Reserve(byteCount int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reserveLocked(byteCount)
}

func (b *Buffer) reserveLocked(byteCount int64) error {
	if b.closed {
		return os.ErrClosed
	}
	if b.file == nil && b.growMemoryLocked(int64(len(b.memory))+byteCount) {
		return nil
	}
	if missingBytes := b.fileSize + byteCount - b.chargedDisk; missingBytes > 0 {
		if !b.quota.Disk.TryAcquire(missingBytes) {
			return errDiskQuota
		}
		b.chargedDisk += missingBytes
	}
	if b.file == nil {
		return b.createFileLocked()
	}
	return nil
}

func (b *Buffer) growMemoryLocked(size int64) bool {
	if size <= int64(cap(b.memory)) {
		return true
	}
	if max(size, b.maxSize) > MaxMemoryBytes {
		return false
	}
	capacity := roundCapacity(max(size, min(2*int64(cap(b.memory)), b.maxSize)))
	if missingBytes := capacity - unchargedBytes - b.chargedMemory; missingBytes > 0 {
		if !b.quota.Memory.TryAcquire(missingBytes) {
			return false
		}
		b.chargedMemory += missingBytes
	}
	grown := append(allocateMemory(capacity), b.memory...)
	freeMemory(b.memory)
	b.memory = grown
	return true
}

func (b *Buffer) createFileLocked() (err error) {
	if !b.quota.Descriptors.TryAcquireFile() {
		return errDescriptorQuota
	}
	if b.file, err = os.CreateTemp("", "hull-body-"); err != nil {
		b.quota.Descriptors.ReleaseFile()
		return err
	}
	b.isUnlinked = os.Remove(b.file.Name()) == nil // so that even a crash leaves no file; Windows refuses
	return nil
}

// Write appends p. After an error, the bytes written so far remain readable.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.reserveLocked(int64(len(p))); err != nil {
		return 0, err
	}
	if b.file == nil {
		b.memory = append(b.memory, p...)
		return len(p), nil
	}
	n, err := b.file.Write(p)
	b.fileSize += int64(n)
	return n, err
}

// Size returns the number of bytes written.
func (b *Buffer) Size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(len(b.memory)) + b.fileSize
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, os.ErrClosed
	}
	memorySize := int64(len(b.memory))
	if n = copy(p, b.memory[min(offset, memorySize):]); n == len(p) {
		return n, nil
	}
	if b.file == nil {
		return n, io.EOF
	}
	fileCount, err := b.file.ReadAt(p[n:], max(offset-memorySize, 0))
	return n + fileCount, err
}

// Close frees the storage. It may be called more than once.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.chargedMemory > 0 {
		b.quota.Memory.Release(b.chargedMemory)
	}
	if b.file != nil {
		if _ = b.file.Close(); !b.isUnlinked {
			_ = os.Remove(b.file.Name())
		}
		b.quota.Descriptors.ReleaseFile()
	}
	if b.chargedDisk > 0 {
		b.quota.Disk.Release(b.chargedDisk)
	}
	freeMemory(b.memory)
	b.closed, b.memory, b.file, b.chargedMemory, b.chargedDisk = true, nil, nil, 0, 0
}
