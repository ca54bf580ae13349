package web

import (
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// pageSize is how many entries a list shows at once.
const pageSize = 50

// A request is one call of a signed-in browser.
type request struct {
	*http.Request
	call op.Call
	// refusal is the first that an operation gave. It is the answer, whatever the handler makes of empty results.
	refusal *api.Error
}

// ask runs an operation as the session's token. After a refusal it does nothing.
func ask[Result any](r *request, operation string, arguments any) (result Result) {
	if r.refusal == nil {
		var err error
		result, err = op.Invoke[Result](r.Context(), r.call, operation, arguments)
		r.refusal = op.Public(r.Context(), operation, err)
	}
	return result
}

// may lets a view leave out what would be refused, and so audited at each refresh.
func (r *request) may(operation string) bool { return op.Permits(r.call, operation) }

func (r *request) refuse(message string) {
	if r.refusal == nil {
		r.refusal = &api.Error{Code: api.InvalidArgument, Message: message}
	}
}

// answer sends a result as JSON, or else the refusal.
func (r *request) answer(w http.ResponseWriter, result any) {
	if r.refusal != nil {
		front.WriteError(w, r.refusal)
	} else {
		front.WriteJSON(w, http.StatusOK, result)
	}
}

func (r *request) query(name string) string { return r.URL.Query().Get(name) }

func (r *request) page() api.Page { return api.Page{Limit: pageSize, Cursor: r.query("cursor")} }

func (r *request) project() api.InProject {
	return api.InProject{ProjectID: r.PathValue("project_id")}
}

func (r *request) sandbox() api.InProjectSandbox {
	return api.InProjectSandbox{InProject: r.project(), InSandbox: api.InSandbox{SandboxID: r.PathValue("sandbox_id")}}
}

func (r *request) process() api.InProjectProcess {
	return api.InProjectProcess{InProject: r.project(), InProcess: api.InProcess{InSandbox: r.sandbox().InSandbox, ProcessID: r.PathValue("process_id")}}
}

func (r *request) job() api.InJob {
	return api.InJob{InProject: r.project(), JobID: r.PathValue("job_id")}
}

// describeProject is how a project's token learns of its grants, secrets and hosts. One that can run nothing learns nothing.
func (r *request) describeProject() api.Overview {
	if !r.may("executor_sandbox") {
		return api.Overview{}
	}
	return ask[api.Overview](r, "executor_sandbox", r.project())
}
