package proxy

import (
	"crypto/tls"
	"errors"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hullconfig"
	"github.com/watertight-go/hull/internal/protocol"
	"github.com/watertight-go/hull/internal/spi"
)

// generation is the state that a reload replaces. It is immutable once committed.
type generation struct {
	file        *hullconfig.File
	registry    hull.RegistryConfig
	certificate *tls.Certificate // nil without TLS
	tlsDigest   digest           // of the TLS files, just before they were loaded
	plans       []*servicePlan   // in the order of file.Compartments
	routing     *routingTable    // set by commit
}

// prepare runs every step of a reload that can fail, without side effects. It returns all errors joined.
func (p *Proxy) prepare(file *hullconfig.File) (*generation, error) {
	g := &generation{
		file:      file,
		registry:  hull.RegistryConfig{Shed: file.Shed, Tracer: p.telemetry.tracer, OnEvent: p.logEvent},
		tlsDigest: digestFiles(listTLSFiles(file)),
	}
	scratch, _ := hull.NewRegistry(hull.RegistryConfig{}) // the zero value is valid
	var err error
	g.certificate, err = loadCertificate(file.TLS)
	errs := []error{err, g.registry.Validate(), validateFleet(file.Fleet)}
	for _, config := range file.Compartments {
		_, configErr := config.Register(scratch)
		plan, err := planService(config)
		g.plans = append(g.plans, plan)
		errs = append(errs, configErr, err)
	}
	if file.AccessLog {
		g.enableCallRecords()
	}
	return g, errors.Join(errs...)
}

// commit makes g the current generation. It ignores only errors that prepare has ruled out.
func (p *Proxy) commit(g *generation) {
	var previous map[string]*service
	if last := p.current.Load(); last != nil {
		previous = last.routing.services
	}
	if protocol.MayHoldCredential(g.file.TenantHeader) {
		p.hasSecretTenants.Store(true)
	}
	_ = p.registry.Update(g.registry)
	g.routing = &routingTable{policy: protocol.InboundPolicy{Trusted: g.file.Trusted, TenantHeader: g.file.TenantHeader}, services: map[string]*service{}}
	for i, config := range g.file.Compartments {
		c, _ := config.Register(p.registry)
		g.routing.services[config.Name] = g.plans[i].start(c, previous[config.Name], g.routing, p)
		g.routing.hasRatePerIP = g.routing.hasRatePerIP || spi.CompartmentOf(c).HasRatePerIP()
	}
	g.routing.router.policy = g.routing.policy
	for _, route := range g.file.Routes {
		g.routing.router.add(route, g.routing.services[route.To])
	}
	if p.fleet != nil {
		p.fleet.Refresh()
	}
	p.configureResources(g.file)
	p.current.Store(g)

	for name, s := range previous {
		if next := g.routing.services[name]; next == nil {
			p.registry.Remove(name)
			s.stop()
		} else if next.persistentState != s.persistentState {
			s.stop()
		}
	}
}
