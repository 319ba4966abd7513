package simulation_test

import (
	"testing"

	"github.com/watertight-go/hull/internal/testutil/simulation"
)

// pathRecoverySeconds is for how long a path may still be refused after its fault, while a probe waits for its response.
const pathRecoverySeconds = 0.5

// bench/differential runs many more, with no allowance for that.
func TestGeneratedHostFaultsAreNoWorseThanRoundRobin(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		incident := simulation.GenerateHostIncident(seed)
		withHull, withRoundRobin := incident.Run(t)
		maxLoss := simulation.MaxHostLoss
		if incident.Fault == simulation.BrokenPath {
			maxLoss = max(maxLoss, pathRecoverySeconds*incident.Fraction*incident.Rate/float64(withHull.CallCount))
		}
		if simulation.ComputeHostLoss(withHull, withRoundRobin) > maxLoss {
			t.Errorf("%v: %+v, and %+v with round robin", incident, withHull, withRoundRobin)
		}
	}
}
