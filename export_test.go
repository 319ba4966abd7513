package hull

// HasStripes reports whether calls may bypass the compartment's mutex.
func (c *Compartment) HasStripes() bool { return c.stripes.Load() != nil }

// DisableStripes gives a test the behaviour to compare stripes with. It must precede the first call.
func (c *Compartment) DisableStripes() { c.stripesAllowedAt = never }

// WithMutexHeld runs f, which deadlocks if it waits for the compartment's mutex.
func (c *Compartment) WithMutexHeld(f func()) {
	c.mu.Lock()
	defer c.unlock()
	f()
}
