package sqllease

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/watertight-go/hull/internal/protocol/operation"
)

// operationCacheSize is twice pgx's statement cache. With names of at most 180 bytes, it takes under 256 KiB.
const operationCacheSize = 1024

// operationCache is a direct-mapped cache of operation.FromSQL, which takes far longer than hashing a
// statement. It keeps no statement, since one may be large or hold a secret. Its zero value is empty.
type operationCache struct {
	seedOnce sync.Once
	seed     maphash.Seed
	entries  [operationCacheSize]atomic.Pointer[cachedOperation]
}

type cachedOperation struct {
	statementHash uint64
	name          string
}

func (c *operationCache) getName(statement string) string {
	c.seedOnce.Do(func() { c.seed = maphash.MakeSeed() })
	hash := maphash.String(c.seed, statement)
	entry := &c.entries[hash%operationCacheSize]
	cached := entry.Load()
	if cached == nil || cached.statementHash != hash {
		cached = &cachedOperation{hash, operation.FromSQL(statement)}
		entry.Store(cached)
	}
	return cached.name
}
