// Package wide benchmarks the library's less common paths and its adapters, each against the unwrapped
// operation or a comparable library. A result includes the time of any server, which runs on loopback.
package wide
