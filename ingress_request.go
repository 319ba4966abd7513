package hull

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/watertight-go/hull/internal/policy/bulkhead"
	"github.com/watertight-go/hull/internal/policy/circuitbreaker"
	"github.com/watertight-go/hull/internal/spi"
)

// ingressRequest ties together the calls nested in one ingress attempt, so that
// an overloaded compartment admits all of them or none.
type ingressRequest struct {
	tag spi.RequestTag // the caller's, or else one with only an ID

	// servedBy has a bit for each destination at which a call has succeeded. Destinations
	// may share a bit, which only makes a first call pass for a follow-up.
	servedBy atomic.Uint64
}

func (r *ingressRequest) begin(outer *Permit, info *spi.CallInfo) {
	switch {
	case info != nil && info.Request.Sender != 0:
		r.tag = info.Request
	case outer != nil:
		r.tag = outer.keys.inbound.request.tag
	default:
		r.tag.ID = rand.Uint32()
	}
}

func (c *Compartment) computeDestinationBit(keys circuitbreaker.Keys) uint64 {
	return 1 << ((c.destinationIndex + keys[circuitbreaker.Host]) % 64)
}

// tagCall returns the tag of a call to c that is nested in the request.
func (r *ingressRequest) tagCall(c *Compartment, keys circuitbreaker.Keys) spi.RequestTag {
	tag := r.tag
	if tag.Sender == 0 {
		tag.Sender = c.senderID
	}
	tag.FollowUp = tag.FollowUp || r.servedBy.Load()&c.computeDestinationBit(keys) != 0
	return tag
}

// identifyRequest returns the request that the call is part of, if it is known to have others.
func (cs *callState) identifyRequest() bulkhead.Request {
	if info := cs.options.Info; info != nil && info.Request.Sender != 0 {
		return bulkhead.Request(info.Request)
	}
	if outer := cs.metadata.ingress; outer != nil {
		return bulkhead.Request(outer.keys.inbound.request.tagCall(cs.compartment, cs.keys))
	}
	return bulkhead.Request{}
}
