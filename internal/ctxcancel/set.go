package ctxcancel

import (
	"sync"

	"github.com/watertight-go/hull/internal/list"
)

// Set holds the callbacks for the end of one context. The zero value is ready, and safe for concurrent use.
type Set struct {
	mu       sync.Mutex
	ended    bool
	hadFirst bool
	first    func() // most contexts have one child, which then needs no node
	funcs    list.List[func()]
}

// AfterFunc is context.AfterFunc for an f that is too quick to need a goroutine.
func (s *Set) AfterFunc(f func()) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hadFirst && !s.ended {
		s.hadFirst, s.first = true, f
		return s.removeFirst
	}
	node := new(list.Node[func()])
	s.addLocked(node, f)
	return func() bool { return s.remove(node) }
}

func (s *Set) removeFirst() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.first == nil {
		return false
	}
	s.first = nil
	return true
}

func (s *Set) addLocked(node *list.Node[func()], f func()) {
	if s.ended {
		go f()
		return
	}
	node.Value = f
	s.funcs.PushBack(node)
}

func (s *Set) remove(node *list.Node[func()]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended && s.funcs.Remove(node)
}

// End calls each function, once. It reports whether this call was the first.
func (s *Set) End() bool {
	s.mu.Lock()
	hadEnded := s.ended
	s.ended = true
	s.mu.Unlock()
	if hadEnded {
		return false
	}
	if s.first != nil { // nothing changes the functions from here on
		s.first()
	}
	for node := range s.funcs.All() {
		node.Value()
	}
	return true
}
