package proxy

import (
	"cmp"
	"net"
	"os"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/hulladmin"
	"github.com/watertight-go/hull/hullconfig"
	"github.com/watertight-go/hull/internal/defaults"
	"github.com/watertight-go/hull/internal/history"
	"github.com/watertight-go/hull/internal/timeline"
)

func applyHistoryDefaults(h hullconfig.History) hullconfig.History {
	h.MaxAge, h.MaxBytes = cmp.Or(h.MaxAge, defaults.HistoryMaxAge), cmp.Or(h.MaxBytes, defaults.HistoryMaxBytes)
	return h
}

// resolveHistory returns the settings with the default directory filled in. Without one, the history is in memory only.
func (p *Proxy) resolveHistory(file *hullconfig.File) hulladmin.History {
	if file.History.Off {
		return hulladmin.History{}
	}
	resolved := hulladmin.History{Directory: file.History.Directory, MaxAge: file.History.MaxAge, MaxBytes: file.History.MaxBytes}
	if resolved.Directory == "" {
		var err error
		if resolved.Directory, err = history.FindDefaultDirectory(file.Listen); err != nil {
			p.historyLocation = "off: " + err.Error()
			return resolved
		}
	}
	p.historyLocation = resolved.Directory
	return resolved
}

// formatReplicaName includes the port, since several proxies may run on one host.
func (p *Proxy) formatReplicaName() string {
	hostname, err := os.Hostname()
	_, port, splitErr := net.SplitHostPort(p.Address())
	if err != nil || splitErr != nil {
		return hostname + p.Address()
	}
	return net.JoinHostPort(hostname, port)
}

// digestSecretTenant keeps API keys that name tenants out of the log, the dashboard, the history and Redis.
func (p *Proxy) digestSecretTenant(tenant string) string {
	if p.hasSecretTenants.Load() {
		return digestCredential(tenant)
	}
	return tenant
}

func (p *Proxy) logEvent(e hull.Event) {
	timeline.FormatTenantsOf(e, p.registry, p.digestSecretTenant).Log(p.logger)
}
