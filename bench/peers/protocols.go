package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/internal/loadtest/loadgen"
)

// writeKeyPair writes httptest's certificate for 127.0.0.1 and its key to one PEM file.
func (c *comparison) writeKeyPair() (file string, client *tls.Config) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key := fixture.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))
	return c.WriteFile("pair.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))), server.Client().Transport.(*http.Transport).TLSClientConfig
}

func benchmarkProtocols(c *comparison) {
	keyPairPath, clientTLS := c.writeKeyPair()
	listener, server := fixture.Must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // ends when stopped
	defer server.Stop()
	secureAddress := fixture.FindFreeAddress()
	defer c.StartNginx(c.ctx, "", fmt.Sprintf("listen %s ssl; ssl_certificate %s; ssl_certificate_key %[2]s; root .; open_file_cache max=10;", secureAddress, keyPairPath), onLoadCore...).Stop()

	printHeader("CPU per request, µs", "Hull", "HAProxy", "Traefik")
	for _, row := range []struct {
		title string
		proxyConfig
		workload
	}{
		{"POST of 1 KiB", proxyConfig{upstream: c.origin.URL}, c.newWrkWorkload("/sink", 64, false, "-s", c.WriteFile("post.lua", `wrk.method = "POST"; wrk.body = string.rep("x", 1024)`))},
		{"TLS", proxyConfig{upstream: c.origin.URL, keyPair: keyPairPath}, func(s *fixture.Server) (func(time.Duration), func() (float64, float64)) {
			secure := *s
			secure.URL = strings.Replace(s.URL, "http", "https", 1)
			return c.newWrkWorkload("/small", 64, false)(&secure)
		}},
		{"To an upstream with TLS", proxyConfig{upstream: "https://" + secureAddress, ca: keyPairPath}, c.newWrkWorkload("/small", 64, false)},
		{"HTTP/2 over TLS", proxyConfig{upstream: c.origin.URL, keyPair: keyPairPath}, c.newClosedLoopWorkload(func(address string) (func(context.Context) int, func()) {
			client := &http.Transport{TLSClientConfig: clientTLS.Clone(), ForceAttemptHTTP2: true, MaxConnsPerHost: 1}
			return loadgen.Get(client, "https://"+address+"/small", nil), client.CloseIdleConnections
		})},
		{"Unary gRPC, TLS to h2c", proxyConfig{upstream: "h2c://" + listener.Addr().String(), keyPair: keyPairPath}, c.newClosedLoopWorkload(func(address string) (func(context.Context) int, func()) {
			conn := fixture.Must(grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(clientTLS))))
			return func(ctx context.Context) int {
				_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
				return map[bool]int{true: http.StatusOK}[err == nil]
			}, func() { _ = conn.Close() }
		})},
	} {
		if !isRowSelected(row.title) {
			continue
		}
		costs := measureTargets([]benchmarkTarget{c.newDefaultHull(row.proxyConfig), c.newHAProxy(row.proxyConfig), c.newTraefik("Traefik", row.proxyConfig)}, row.workload)
		cell := func(name string) string { return fmt.Sprintf("%.1f", costs[name].cpu) }
		printRow(row.title, cell("Hull"), cell("HAProxy"), cell("Traefik"))
	}
}
