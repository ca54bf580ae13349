package e2b

import (
	"context"
	"net/http"
	"net/url"
	"regexp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// uploadsPath takes the files of a COPY. The SDK sends no key there, so the URL is signed.
const uploadsPath = "/e2b/template-files/"

var hashForm = regexp.MustCompile(`^[0-9A-Za-z_-]{1,120}$`)

func contextKeyOf(hash string) string { return "e2b-" + hash }

type filesLink struct {
	Present bool   `json:"present"`
	URL     string `json:"url"`
}

// findFiles gives a URL even for files that are there, which the SDK may be told to send again.
func (o *order) findFiles(ctx context.Context) (int, any, error) {
	hash := o.request.PathValue("hash")
	if !hashForm.MatchString(hash) {
		return 0, nil, api.Errorf(api.InvalidArgument, "the files' hash must be up to 120 letters and digits")
	}
	at := api.InBuildContext{InProject: o.inProject(), Key: contextKeyOf(hash)}
	_, err := op.Invoke[api.BuildContext](ctx, o.Call, "get_build_context", at)
	if err != nil && api.CodeOf(err) != api.NotFound {
		return 0, nil, err
	}
	origin, noHTTPS := o.edge.Issuer(o.request)
	if noHTTPS != nil {
		origin = "http://" + o.request.Host
	}
	signed := url.Values{"signature": {o.Ports.UploadKey(o.Caller, at.Key)}}
	link := filesLink{Present: err == nil, URL: origin + uploadsPath + hash + "?" + signed.Encode()}
	return http.StatusCreated, link, nil
}

func (s *server) receiveFiles(w http.ResponseWriter, r *http.Request) {
	ctx, key := r.Context(), contextKeyOf(r.PathValue("hash"))
	caller, err := s.Ports.UploadHolder(ctx, key, r.URL.Query().Get("signature"))
	refusal := s.TurnAway(ctx, caller, err)
	if refusal == nil {
		refusal = s.Pace(caller)
	}
	if refusal != nil {
		writeFailure(w, failureOf(ctx, refusal))
		return
	}
	body := relayedBody(w, r)
	at := api.InBuildContext{InProject: api.InProject{ProjectID: caller.Project}, Key: key}
	call := op.Call{Services: s.Services, Caller: caller, Stream: body}
	if _, err = op.Invoke[api.BuildContext](ctx, call, "put_build_context", at); !body.relayed {
		reply(w, r, http.StatusOK, nil, err)
	}
}
