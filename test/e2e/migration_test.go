package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestNginxMigrationExample(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/migrating.md")
	expect.NoError(t, err)
	config := string(regexp.MustCompile("(?s)## From nginx.*?```yaml\n(.*?)```").FindSubmatch(page)[1])
	for address, name := range map[string]string{"127.0.0.1:8001": "app", "127.0.0.1:8002": "app", "127.0.0.1:9000": "api"} {
		u := startUpstream(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
			writeString(w, name+" "+r.Host+r.RequestURI+" "+r.Header.Get("X-Forwarded-For"))
		})
		config = strings.Replace(config, "http://"+address, u.URL, 1)
	}
	tc := startProxy(t, strings.Replace(config, "listen: \":8080\"\n", "", 1))
	tc.get("/cart", "Host", "shop.example").expectResponse(t, http.StatusOK, "app shop.example/cart 127.0.0.1")
	tc.get("/api/users?id=1", "Host", "shop.example").expectResponse(t, http.StatusOK, "api shop.example/users?id=1 127.0.0.1")
	expect.WaitUntil(t, "the rate limit refuses", func() bool { return tc.get("/api/users").StatusCode == http.StatusTooManyRequests })
	tc.get("/cart").expectStatus(t, http.StatusOK)
}
