// Package proxy is the sidecar: it routes requests to compartments, and is
// otherwise transparent. Every policy is the library's, through hullhttp.
package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hulladmin"
	"github.com/watertight-go/hull/hullconfig"
	"github.com/watertight-go/hull/hullredis"
	"github.com/watertight-go/hull/internal/defaults"
	"github.com/watertight-go/hull/internal/process/handoff"
	"github.com/watertight-go/hull/internal/process/stack"
	"github.com/watertight-go/hull/internal/proxy/listener"
)

// Proxy is a running sidecar.
type Proxy struct {
	logger   *slog.Logger
	registry *hull.Registry

	// hasSecretTenants outlasts a reload that changes tenant_header, as the tenants in open breakers do.
	hasSecretTenants atomic.Bool

	current  atomic.Pointer[generation]
	traffic  *listener.Server
	admin    *listener.Server // nil when off
	draining atomic.Bool      // at shutdown
	replaced atomic.Bool      // by a binary upgrade

	inherited      *handoff.Inherited
	sockets        []handoff.Socket // of traffic and admin
	upgradeSignals <-chan os.Signal

	resources resources

	dashboard       *hulladmin.Admin
	historyLocation string // for the log; empty if history is off
	telemetry       telemetry

	redis redis.UniversalClient // nil without a fleet
	fleet *hullredis.Fleet

	configPath             string // empty without a file
	reloadSignals          <-chan os.Signal
	reloads, failedReloads atomic.Uint64

	countDroppedLogLines func() uint64 // or nil
}

// ConfigError is returned by Listen when the config, or a file that it names, is invalid.
type ConfigError struct{ error }

// Listen binds the ports that file names. Connections wait until Serve is called.
func Listen(file *hullconfig.File, logger *slog.Logger) (*Proxy, error) {
	return ListenInherited(file, logger, &handoff.Inherited{})
}

// ListenInherited is Listen that binds only the ports for which inherited has no socket.
func ListenInherited(file *hullconfig.File, logger *slog.Logger, inherited *handoff.Inherited) (*Proxy, error) {
	return listen(file, &Proxy{logger: logger, inherited: inherited}, true)
}

// ListenWithoutTelemetry is Listen for a proxy that must not report to the collectors named in the environment.
func ListenWithoutTelemetry(file *hullconfig.File, logger *slog.Logger) (*Proxy, error) {
	return listen(file, &Proxy{logger: logger, inherited: &handoff.Inherited{}}, false)
}

func listen(file *hullconfig.File, p *Proxy, exportTelemetry bool) (*Proxy, error) {
	if exportTelemetry {
		p.telemetry.start(p.logger)
	}
	if err := p.start(file); err != nil {
		p.stopIntegrations()
		return nil, err
	}
	return p, nil
}

func (p *Proxy) start(file *hullconfig.File) (err error) {
	next, err := p.prepare(file)
	if err != nil {
		return ConfigError{err}
	}
	if p.registry, err = hull.NewRegistry(next.registry); err != nil {
		return ConfigError{err}
	}
	if err := p.bindPorts(next); err != nil {
		return err
	}
	p.commit(next) // last, because it starts goroutines
	p.dashboard = hulladmin.New(p.registry, p.newAdminConfig())
	p.telemetry.startMetrics(p.registry)
	p.joinFleet(file.Fleet)
	return nil
}

// stopIntegrations stops the dashboard, the fleet membership and telemetry, if they were started.
func (p *Proxy) stopIntegrations() {
	if p.dashboard != nil {
		p.dashboard.Close()
	}
	p.leaveFleet()
	p.telemetry.stop(p.logger)
}

// Follow makes Serve reload the config file at path when it changes, and on each
// value from reloadSignals. With an empty path, only the TLS files are read again.
// Call it before Serve.
func (p *Proxy) Follow(path string, reloadSignals <-chan os.Signal) {
	p.configPath, p.reloadSignals = path, reloadSignals
}

// ExportDroppedLogLines adds the result of count to the metrics. Call it before Serve.
func (p *Proxy) ExportDroppedLogLines(count func() uint64) { p.countDroppedLogLines = count }

// Address returns the traffic port's host:port.
func (p *Proxy) Address() string { return p.traffic.Address() }

// AdminAddress returns the admin port's host:port, or "off".
func (p *Proxy) AdminAddress() string {
	if p.admin == nil {
		return "off"
	}
	return p.admin.Address()
}

// Registry returns the proxy's compartments.
func (p *Proxy) Registry() *hull.Registry { return p.registry }

func (p *Proxy) serveTraffic(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor > 1 {
		stack.Grow() // each HTTP/2 stream has a new goroutine
	}
	if p.draining.Load() || p.replaced.Load() {
		w.Header().Set("Connection", "close") // over HTTP/2, net/http sends GOAWAY instead
	}
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // before r is copied, so that undeclared trailers are stored in a map that every copy shares
	}
	ctx := p.telemetry.extractTraceContext(listener.DisconnectContext(r), r.Header)
	if g := p.current.Load(); g.file.AccessLog {
		g.routing.serveWithAccessLog(ctx, w, r, p.logger)
	} else {
		g.routing.serve(ctx, w, r)
	}
	if r.ContentLength != 0 {
		listener.ConnOf(r).AllowEvictionIfBodyUnread()
	}
}

// Serve handles requests until ctx is done or a new process has taken over, then drains the in-flight ones.
func (p *Proxy) Serve(ctx context.Context) error {
	p.logger.Info("serving", "listen", p.Address(), "admin", p.AdminAddress(), "compartments", len(p.current.Load().routing.services), "history", cmp.Or(p.historyLocation, "off"))
	if p.inherited.IsUpgrade() {
		p.waitForAvailableHosts()
	}
	watchCtx, stopWatching := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() { p.watch(watchCtx) })
	servers := []*listener.Server{p.traffic}
	if p.admin != nil {
		servers = append(servers, p.admin)
	}
	serveErrors := make(chan error, len(servers))
	for _, server := range servers {
		background.Go(func() { serveErrors <- server.Serve() })
	}

	p.notifyReady()
	err := p.waitUntilStopped(ctx, serveErrors)
	stopWatching()
	if p.replaced.Load() {
		p.drainAfterUpgrade(ctx)
	} else if err == nil {
		p.drain()
	}
	for _, server := range servers {
		server.Close()
	}
	background.Wait()
	for _, s := range p.current.Load().routing.services {
		s.stop()
	}
	p.stopIntegrations()
	p.logger.Info("stopped")
	return err
}

// waitUntilStopped returns when a server fails, ctx is done or an upgrade succeeds. An upgrade
// never overlaps a shutdown, whose filter on the sockets would also apply to the new process.
func (p *Proxy) waitUntilStopped(ctx context.Context, serveErrors <-chan error) error {
	for {
		select {
		case err := <-serveErrors:
			return err
		case <-ctx.Done():
			return nil
		case <-p.upgradeSignals:
			if p.startSuccessor(ctx) {
				return nil
			}
		}
	}
}

func (p *Proxy) drain() {
	p.draining.Store(true)
	settings := p.current.Load().file.Drain
	timeout := cmp.Or(settings.Timeout, defaults.DrainTimeout)
	p.logger.Info("draining", "delay", settings.Delay.String(), "timeout", timeout.String())
	time.Sleep(settings.Delay)

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	p.drainTraffic(ctx)
}

func (p *Proxy) drainTraffic(ctx context.Context) {
	startTime := time.Now()
	if p.traffic.Drain(ctx) != nil {
		p.logger.Warn("drain-cut-short", "after", time.Since(startTime).Round(time.Millisecond).String(), "connections", p.traffic.CountConnections())
	}
}
