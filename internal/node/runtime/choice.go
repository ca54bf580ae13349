package runtime

import (
	"cmp"
	"encoding/json"

	"github.com/sublet-sh/sublet/api"
)

// A Choice is a runtime for each kind of isolation.
type Choice map[api.Isolation]Runtime

// A Kind is the part of an instance's state that names its runtime. Bubblewrap's have none.
type Kind struct {
	Isolation api.Isolation `json:"isolation"`
}

// New implements [Runtime].
func (c Choice) New(folder string, spec Spec) Instance { return c[spec.Isolation].New(folder, spec) }

// Load implements [Runtime].
func (c Choice) Load(folder string, state json.RawMessage) Instance {
	var kind Kind
	_ = json.Unmarshal(state, &kind) // without a whole state, nothing was started
	return cmp.Or(c[kind.Isolation], c[api.IsolationBubblewrap]).Load(folder, state)
}
