package op

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"

	"github.com/sublet-sh/sublet/internal/store"
)

// A Forward is a call on its way to another node, which decodes, permits and audits it like any other.
type Forward struct {
	Operation string                     `json:"operation"`
	TokenID   string                     `json:"token_id"`
	Defaults  project.Defaults           `json:"defaults"`
	Arguments map[string]json.RawMessage `json:"arguments"`
	ForModel  bool                       `json:"for_model,omitempty"`
	// Name is the one under which a call that runs a command can be cancelled.
	Name string `json:"name,omitempty"`
}

// A relayer is a [Stream] that can hand its whole request to another node.
type relayer interface{ Relay(*cluster.Peer) error }

// dispatch has a call carried out, on whichever node should.
func (o *Operation) dispatch(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) (result any, err error) {
	ctx = o.repeatable(ctx, call, given, request)
	if call.Cluster == nil {
		return o.perform(ctx, call, request)
	}
	// Its memory may have a token that has been revoked since, and sandboxes that have been declared lost.
	if !call.Admin() && call.Cluster.Store.Away() {
		return nil, store.ErrUnreachable
	}
	if o.Consumes != "" || o.Audit == api.KindFileRead && o.Produces != Events {
		defer call.Cluster.Transferring()()
	}
	if o.Audience == Admins && o.Effect != Reads {
		defer call.Cluster.Announce(ctx)
	}
	// The loser of a race has done nothing, and the second look finds the winner.
	for range 3 {
		if result, err = o.follow(ctx, call, given, request); !errors.Is(err, store.ErrRaced) || o.streams() || cluster.Forwarded(ctx) {
			break
		}
	}
	return result, err
}

// follow goes on along a call's route for as long as it is certain that nothing has been done.
func (o *Operation) follow(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) (result any, err error) {
	ctx = cluster.Placing(ctx)
	defer cluster.Unreserve(ctx)
	nodes, err := o.route(ctx, call, request)
	if err != nil {
		return nil, err
	}
	for _, peer := range nodes {
		if peer == nil {
			return o.perform(ctx, call, request)
		}
		if result, err = o.forward(ctx, call, peer, given); !errors.Is(err, cluster.ErrDial) && !errors.Is(err, store.ErrRaced) {
			break
		}
	}
	return result, err
}

func (o *Operation) forward(ctx context.Context, call *Call, peer *cluster.Peer, given map[string]json.RawMessage) (any, error) {
	stream, relays := call.Stream.(relayer)
	if cluster.Forwarded(ctx) || o.streams() && !relays {
		return nil, store.ErrRaced
	}
	call.Metrics.Forwarded()
	if o.streams() {
		return nil, stream.Relay(peer)
	}
	f := Forward{
		Operation: o.Name, TokenID: call.TokenID, Defaults: call.Defaults, Arguments: given, ForModel: call.ForModel,
	}
	if o.Effect == Runs {
		f.Name = rand.Text()
		var release func()
		ctx, release = passingOnCancel(ctx, peer, f.Name)
		defer release()
	}
	encoded, err := cluster.Ask[json.RawMessage](ctx, peer, cluster.Call, f)
	if err != nil {
		return nil, err
	}
	result := reflect.New(o.result)
	err = json.Unmarshal(encoded, result.Interface())
	return result.Elem().Interface(), err
}

// Receive runs a call that another node has forwarded.
func (s *Services) Receive(ctx context.Context, f Forward) (any, error) {
	o := byName()[f.Operation]
	if o == nil || o.streams() {
		return nil, api.Errorf(api.Unsupported, "the node that has to answer this runs an older version; try again when it has been upgraded")
	}
	if f.Name != "" {
		var release func()
		ctx, release = s.Cancellable(ctx, f.Name)
		defer release()
	}
	caller, err := s.Projects.Impersonate(ctx, f.TokenID)
	if err != nil {
		return nil, err
	}
	caller.Defaults = f.Defaults
	result, refusal := o.Run(ctx, &Call{Services: s, Caller: caller, ForModel: f.ForModel}, f.Arguments)
	if refusal != nil {
		return nil, refusal
	}
	return result, nil
}
