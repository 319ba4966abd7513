package consumer

// minRingCapacity spares a new ring its first few copies. It must be a power of two.
const minRingCapacity = 16

// ring is a FIFO queue that allocates only to grow. Its zero value is empty, and its owner bounds its length.
type ring[T any] struct {
	items        []T // the length is zero or a power of two
	head, length int
}

func (r *ring[T]) push(item T) {
	if r.length == len(r.items) {
		items := make([]T, max(2*r.length, minRingCapacity))
		copy(items[copy(items, r.items[r.head:]):], r.items[:r.head])
		r.items, r.head = items, 0
	}
	r.items[(r.head+r.length)&(len(r.items)-1)] = item
	r.length++
}

// pop removes the oldest item, which must exist.
func (r *ring[T]) pop() (item T) {
	item, r.items[r.head] = r.items[r.head], item
	r.head = (r.head + 1) & (len(r.items) - 1)
	r.length--
	return item
}
