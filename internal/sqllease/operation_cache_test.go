package sqllease

import (
	"fmt"
	"testing"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestCollidingStatementsKeepTheirOperations(t *testing.T) {
	var cache operationCache
	for range 2 {
		for i := range 3 * operationCacheSize {
			expect.Equal(t, "operation", cache.getName(fmt.Sprintf("select 1 from t%d", i)), fmt.Sprintf("select ? from t%d", i))
		}
	}
}
