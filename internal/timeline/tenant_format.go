package timeline

import (
	"log/slog"
	"slices"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/internal/spi"
)

// SetTenantFormat makes the timeline store format(tenant) in place of each tenant, for tenants that are secrets.
func (t *Timeline) SetTenantFormat(format func(tenant string) string) { t.tenantFormat.Store(&format) }

// FormatKey returns the key of a group as the timeline stores it.
func (t *Timeline) FormatKey(group *hull.Compartment, key string) string {
	if format := t.tenantFormat.Load(); format != nil && mayBeKeyedByTenant(group) {
		return (*format)(key)
	}
	return key
}

// mayBeKeyedByTenant takes nil for a group that has left its registry.
func mayBeKeyedByTenant(c *hull.Compartment) bool {
	return c == nil || c.Config().Keys.From == hull.KeyFromTenant
}

// ToStoredEvent returns e as the timeline stores it, with bounded evidence and formatted tenants.
func (t *Timeline) ToStoredEvent(e hull.Event) Event {
	if format := t.tenantFormat.Load(); format != nil {
		e = FormatTenantsOf(e, t.registry, *format)
	}
	return newEvent(e)
}

// FormatTenantsOf returns e, an event of registry, with format(tenant) in place of each tenant.
func FormatTenantsOf(e hull.Event, registry *hull.Registry, format func(tenant string) string) hull.Event {
	e.Evidence = slices.Clone(e.Evidence)
	for index, attr := range e.Evidence {
		if attr.Key == "tenant" || attr.Key == "key" && mayBeKeyedByTenant(registry.Get(e.Compartment)) {
			e.Evidence[index].Value = slog.StringValue(format(attr.Value.String()))
		}
	}
	return e
}

// takeBreakdown returns c's attempts since the last call, with formatted tenants.
func (t *Timeline) takeBreakdown(c *hull.Compartment) spi.Breakdown {
	breakdown := spi.CompartmentOf(c).TakeBreakdown()
	if format := t.tenantFormat.Load(); format != nil {
		if breakdown.Tenants = renameKeys(breakdown.Tenants, *format); len(breakdown.Keys) > 0 && mayBeKeyedByTenant(c) {
			breakdown.Keys = renameKeys(breakdown.Keys, *format)
		}
	}
	return breakdown
}

func renameKeys(countsByKey map[string]*spi.AttemptCounts, rename func(string) string) map[string]*spi.AttemptCounts {
	renamed := make(map[string]*spi.AttemptCounts, len(countsByKey))
	for key, counts := range countsByKey {
		if name := rename(key); renamed[name] == nil {
			renamed[name] = counts
		} else {
			renamed[name].Merge(counts)
		}
	}
	return renamed
}
