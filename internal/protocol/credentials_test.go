package protocol_test

import (
	"testing"

	"github.com/watertight-go/hull/internal/protocol"
	"github.com/watertight-go/hull/internal/testutil/expect"
)

func TestMayHoldCredentialMatchesWholeWordsInAnyCase(t *testing.T) {
	for name, expected := range map[string]bool{
		"Authorization": true, "X-Goog-Api-Key": true, "PRIVATE_TOKEN": true, "x--authentication-": true, "Apikey": true,
		"": false, "-": false, "Keyboard": false, "X-Monkey": false, "Authentications": false, "Content-Type": false,
		"Idempotency-Key": false, "X-Idempotency-Key": false, "Sec-WebSocket-Key": false,
	} {
		expect.Equal(t, name, protocol.MayHoldCredential(name), expected)
	}
}
