package consumer

import "github.com/watertight-go/hull/internal/list"

// maxIdleWorkers bounds the goroutines of an idle pool. Reusing one saves growing a new stack,
// which matters only for handlers so short that few run at once.
const maxIdleWorkers = 16

// wakeWorkerLocked makes sure that a worker will look at the queue, if it could take a message.
// Only one is woken at a time, and it wakes the next before it runs its handler. So no message
// waits behind a blocked handler, and one goroutine runs a burst of short ones.
func (p *Pool[T]) wakeWorkerLocked() {
	if p.isWaking || p.grantedCount == 0 && !p.mayGrantLocked() {
		return
	}
	p.isWaking = true
	if p.idleCount > 0 {
		p.idleCount--
		p.idleWorkerSignals.Signal()
		return
	}
	worker := new(list.Node[*job[T]])
	p.workers.PushBack(worker)
	go p.runWorker(worker)
}

func (p *Pool[T]) runWorker(worker *list.Node[*job[T]]) {
	isBusy := false
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if isBusy { // runtime.Goexit is passing through
			p.releaseSlotLocked()
			p.wakeWorkerLocked()
		}
		p.workers.Remove(worker)
		p.checkDrainedLocked()
	}()
	p.mu.Lock()
	p.isWaking = false
	for p.waitForGrantLocked() {
		if worker.Value == nil {
			worker.Value = p.newJob()
		}
		j := worker.Value
		j.assign(p.queue.pop(), p.takenCount)
		p.takenCount++
		p.grantedCount--
		p.busyCount++
		p.wakeWorkerLocked()
		p.mu.Unlock()

		isBusy = true
		p.runJob(j)
		isBusy = false

		p.mu.Lock()
		p.releaseSlotLocked()
		if p.hasAsyncAttempts { // one may still read j
			worker.Value = nil
		} else {
			j.message = *new(T) // an idle worker must not keep it from the collector
		}
	}
	p.mu.Unlock()
}

// waitForGrantLocked blocks until the queue has a granted message. It reports false if the worker should end.
func (p *Pool[T]) waitForGrantLocked() bool {
	for p.grantedCount == 0 {
		switch {
		case p.mayGrantLocked():
			p.grantLocked()
		case p.isClosed || p.idleCount >= maxIdleWorkers:
			return false
		default:
			p.idleCount++
			p.idleWorkerSignals.Wait()
			p.isWaking = false
		}
	}
	return true
}
