package http1

import (
	"context"
	"net/textproto"
)

// InterimHandler receives 1xx responses. Unlike an httptrace hook, it needs no allocation per request.
type InterimHandler interface {
	HandleInterim(status int, header textproto.MIMEHeader) error
}

// InterimHandlerKey is the context key of a request's InterimHandler.
type InterimHandlerKey struct{}

// FindInterimHook returns the method of the InterimHandler of ctx, or nil if it has none.
func FindInterimHook(ctx context.Context) func(status int, header textproto.MIMEHeader) error {
	if handler, ok := ctx.Value(InterimHandlerKey{}).(InterimHandler); ok {
		return handler.HandleInterim
	}
	return nil
}
