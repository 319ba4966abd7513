package circuitbreaker

// Dimension is an index into Keys.
type Dimension uint8

// The dimensions.
const (
	Host Dimension = iota
	Operation
	Tenant
	dimensionCount
)

// Keys are the hashes of a call's host, operation and tenant; zero where it has
// none. The operation's hash covers the host. As the id of a scope, zero matches any value.
type Keys [dimensionCount]uint32

// Contains reports whether the scope with id k contains a call.
func (k Keys) Contains(call Keys) bool {
	for dimension, value := range k {
		if value != 0 && value != call[dimension] {
			return false
		}
	}
	return true
}

// keyedScopes returns the ids of the scopes that contain a call, except the compartment's.
func (k Keys) keyedScopes() (ids [4]Keys, count int) {
	add := func(id Keys) {
		ids[count] = id
		count++
	}
	if k[Host] != 0 {
		add(Keys{Host: k[Host]})
	}
	if k[Operation] != 0 {
		add(Keys{Host: k[Host], Operation: k[Operation]})
	}
	if k[Tenant] != 0 {
		add(Keys{Tenant: k[Tenant]})
		if k[Host]|k[Operation] != 0 {
			add(k)
		}
	}
	return ids, count
}

// successSetSize bounds the calls that pass an open scope on the strength of an
// earlier success, and so the extra calls that a total outage costs.
const successSetSize = 256

// successSet holds keys whose last call succeeded. A collision evicts.
type successSet struct{ fingerprints *[successSetSize]uint32 }

// Fingerprint is one hash of all keys.
func (k Keys) Fingerprint() uint32 { return k[Host]*31 + k[Operation]*17 + k[Tenant] }

func (s *successSet) add(keys Keys) {
	fingerprint := keys.Fingerprint()
	if fingerprint == 0 {
		return
	}
	if s.fingerprints == nil {
		s.fingerprints = new([successSetSize]uint32)
	}
	s.fingerprints[fingerprint%successSetSize] = fingerprint
}

func (s *successSet) contains(keys Keys) bool {
	fingerprint := keys.Fingerprint()
	return fingerprint != 0 && s.fingerprints != nil && s.fingerprints[fingerprint%successSetSize] == fingerprint
}

func (s *successSet) remove(keys Keys) {
	if s.contains(keys) {
		s.fingerprints[keys.Fingerprint()%successSetSize] = 0
	}
}

const (
	// maxFailedValues is how many values of one dimension must fail before it is
	// taken to explain nothing. It is below minFailures, so that an outage in which
	// every call has a new key is detected as early as any other.
	maxFailedValues = 40

	// minValueFailures implicates a value. One failure could be its usual error rate.
	minValueFailures = 3
)

// failedValues counts the failures and refusals of one dimension's values in a failure run.
type failedValues struct {
	values     []failedValue
	totalCount int
}

type failedValue struct {
	hash  uint32
	count int
}

func (f *failedValues) find(hash uint32) *failedValue {
	for i := range f.values {
		if f.values[i].hash == hash {
			return &f.values[i]
		}
	}
	return nil
}

func (f *failedValues) add(hash uint32, count int) {
	f.totalCount += count
	if value := f.find(hash); value != nil {
		value.count += count
	} else if len(f.values) < maxFailedValues {
		f.values = append(f.values, failedValue{hash, count})
	}
}

func (f *failedValues) reset() { *f = failedValues{values: f.values[:0]} }

// classify reports whether the run implicates a value, and whether it has most of the run's calls but not all.
func (f *failedValues) classify(hash uint32) (implicated, dominant bool) {
	value := f.find(hash)
	if value == nil {
		return len(f.values) == maxFailedValues, false
	}
	return value.count >= minValueFailures, len(f.values) > 1 && 2*value.count > f.totalCount
}
