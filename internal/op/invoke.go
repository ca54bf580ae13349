package op

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/sublet-sh/sublet/api"
)

var byName = sync.OnceValue(func() map[string]*Operation {
	operations := map[string]*Operation{}
	for _, o := range All() {
		operations[o.Name] = o
	}
	return operations
})

// Invoke runs an operation for a front that speaks another protocol. The request passes the
// decoder like any caller's, so its defaults and limits apply. An error is an [api.Error].
func Invoke[Result any](ctx context.Context, call Call, name string, request any) (result Result, err error) {
	o := byName()[name]
	if o == nil || !o.accepts(reflect.TypeOf(request)) {
		panic(fmt.Sprintf("no operation %s takes a %T", name, request))
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return result, Public(ctx, name, err)
	}
	arguments, refusal := ParseArguments(encoded)
	if refusal != nil {
		return result, o.Refuse(ctx, &call, refusal)
	}
	answer, refusal := o.Run(ctx, &call, arguments)
	if refusal != nil {
		return result, refusal
	}
	result, _ = answer.(Result)
	return result, nil
}

// accepts reports whether a type is that of the operation's request, or of a part that the request embeds.
func (o *Operation) accepts(request reflect.Type) bool {
	if o.request == request {
		return true
	}
	part, found := o.request.FieldByName(request.Name())
	return found && part.Anonymous && part.Type == request
}

// RefuseCall is [Operation.Refuse] for a front that knows the operation by its name. It returns the refusal.
func RefuseCall(ctx context.Context, call Call, name string, refusal *api.Error) error {
	return byName()[name].Refuse(ctx, &call, refusal)
}
