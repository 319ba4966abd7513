package hull

// A Permit has three independent states, since an attempt that has timed out
// still runs and holds its slot. All are guarded by its owner's mutex.

// slotState is what keeps a permit's slot: its function, a stream, both or neither.
type slotState uint8

const (
	slotReleased            slotState = 0
	slotRunning             slotState = 1 << 0
	slotStreaming           slotState = 1 << 1
	slotRunningAndStreaming           = slotRunning | slotStreaming
)

func (s slotState) isRunning() bool   { return s&slotRunning != 0 }
func (s slotState) isStreaming() bool { return s&slotStreaming != 0 }

// afterReturn is the state once the function has returned. An error ends its stream too.
func (s slotState) afterReturn(failed bool) slotState {
	if failed {
		return slotReleased
	}
	return s &^ slotRunning
}

// afterStreamEnd is the state once the stream has been released.
func (s slotState) afterStreamEnd() slotState { return s &^ slotStreaming }

// outcomeState moves once, from outcomePending to one of the others.
type outcomeState uint8

const (
	outcomePending outcomeState = iota
	outcomeRecorded
	outcomeTimedOut
)

func (p *Permit) hasOutcome() bool { return p.outcomeState != outcomePending }

// hostFault is what a balancer knows of the attempt's host. It only rises.
type hostFault uint8

const (
	hostFaultNone     hostFault = iota
	hostFaultIsolated           // other hosts are healthy, so a failure is not the dependency's
	hostFaultStuck              // and this host does not respond
)

// timeoutSource names what ends an attempt that takes too long.
type timeoutSource uint8

const (
	configuredTimeout timeoutSource = iota
	unsetTimeout
	configuredDeadline
	callerDeadline
)

func (s timeoutSource) isAttemptTimeout() bool { return s <= unsetTimeout }

// permitFlags are facts about an attempt that do not change its states.
type permitFlags uint16

const (
	flagExcludedFromLimit permitFlags = 1 << iota
	flagLimiterInformed               // the adaptive limit has the attempt's result
	flagWouldWait                     // in Observe mode
	flagProbe                         // of the automatic breaker
	flagRetry
	flagOverdue          // far past its operation's usual latency
	flagOverdueRecorded  // and the automatic breaker has recorded that
	flagApplicationError // a success, such as "not found"
	flagFailingKey       // its host, operation or tenant was failing while others succeeded
)

func (f permitFlags) has(flags permitFlags) bool { return f&flags != 0 }
