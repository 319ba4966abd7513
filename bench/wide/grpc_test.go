package wide

import (
	"context"
	"fmt"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullgrpc"
)

func BenchmarkGRPC(b *testing.B) {
	check := func(serverOptions []grpc.ServerOption, dialOptions ...grpc.DialOption) func() error {
		listener, server := fixture.Must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(serverOptions...)
		grpc_health_v1.RegisterHealthServer(server, health.NewServer())
		go server.Serve(listener) //nolint:errcheck // ends when stopped
		conn := fixture.Must(grpc.NewClient(listener.Addr().String(), append(dialOptions, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
		b.Cleanup(func() { _ = conn.Close(); server.Stop() })
		return func() error {
			return discardResult(grpc_health_v1.NewHealthClient(conn).Check(b.Context(), &grpc_health_v1.HealthCheckRequest{}))
		}
	}
	c := newCompartments(b, 2, hull.Config{})
	runParallel(b, "bare", 8, check(nil))
	runParallel(b, "client", 8, check(nil, grpc.WithUnaryInterceptor(fixture.Must(hullgrpc.NewClient(c[0], hullgrpc.ClientConfig{})).Unary)))
	runParallel(b, "server", 8, check([]grpc.ServerOption{grpc.UnaryInterceptor(fixture.Must(hullgrpc.NewServer(c[1], hullgrpc.ServerConfig{})).Unary)}))
}

// BenchmarkGRPCOperations varies the number of methods, and calls the interceptors without a network.
func BenchmarkGRPCOperations(b *testing.B) {
	invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }
	handle := func(_ context.Context, request any) (any, error) { return request, nil }
	for _, count := range []int{1, 1000, 100_000} {
		var methods []*grpc.UnaryServerInfo
		for i := range count {
			methods = append(methods, &grpc.UnaryServerInfo{FullMethod: "/example.billing.v1.InvoiceService/Get" + formatName(i)})
		}
		c := newCompartments(b, 2, hull.Config{})
		client, server := fixture.Must(hullgrpc.NewClient(c[0], hullgrpc.ClientConfig{})), fixture.Must(hullgrpc.NewServer(c[1], hullgrpc.ServerConfig{}))
		runInTurn(b, fmt.Sprint(count, "/client"), methods, func(info *grpc.UnaryServerInfo) error {
			return client.Unary(b.Context(), info.FullMethod, nil, nil, nil, invoke)
		})
		runInTurn(b, fmt.Sprint(count, "/server"), methods, func(info *grpc.UnaryServerInfo) error {
			return discardResult(server.Unary(b.Context(), nil, info, handle))
		})
	}
}
