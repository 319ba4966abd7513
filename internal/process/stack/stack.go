// Package stack grows a new goroutine's stack in one step, while it has few frames. The runtime
// would otherwise double it several times, and copy and adjust every frame each time.
package stack

// reserveBytes makes the runtime allocate 16 KiB, which is what forwarding a request or running a query needs.
const reserveBytes = 8 << 10

// Grow should be called at the start of the goroutine.
func Grow() { reserveFrame(0) }

// reserveFrame takes index 0. The compiler cannot know that, so it reserves frame, which is never cleared or read.
//
//go:noinline
func reserveFrame(index int) byte {
	if index == 0 {
		return 0
	}
	var frame [reserveBytes]byte
	return frame[index]
}
