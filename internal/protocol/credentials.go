package protocol

import "strings"

// IsCredentialHeader reports whether the header name, in any case, identifies the user of a request.
func IsCredentialHeader(name string) bool {
	switch strings.ToLower(name) {
	case "authorization", "proxy-authorization", "cookie", "x-api-key":
		return true
	}
	return false
}

// MayHoldCredential reports whether the header name has a word that providers use for a secret, as
// X-Goog-Api-Key and Private-Token do. It errs towards true, since each provider names its own.
func MayHoldCredential(name string) bool {
	var buffer [maxCredentialWordLength]byte
	for end := 0; end < len(name); end++ {
		word := buffer[:0]
		start := end
		for ; end < len(name) && name[end] != '-' && name[end] != '_'; end++ {
			if len(word) < len(buffer) {
				word = append(word, name[end]|lowerCaseBit)
			}
		}
		if end-start <= len(buffer) && isCredentialWord(word) {
			name = strings.ToLower(name)
			return !strings.HasSuffix(name, "idempotency-key") && name != "sec-websocket-key"
		}
	}
	return false
}

const (
	maxCredentialWordLength = len("authentication")
	lowerCaseBit            = 'a' - 'A'
)

func isCredentialWord(word []byte) bool {
	switch string(word) {
	case "apikey", "apitoken", "auth", "authentication", "authorization", "cookie", "credential", "credentials",
		"jwt", "key", "password", "secret", "session", "signature", "token":
		return true
	}
	return false
}
