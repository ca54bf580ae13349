package ports

import (
	"errors"
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/store"
)

// A badGateway is Sublet's error, beside the fields by which programs written for E2B tell its causes apart.
type badGateway struct {
	api.ErrorBody
	Code      int    `json:"code"`
	Message   string `json:"message"`
	SandboxID string `json:"sandboxId"`
	Port      int    `json:"port"`
}

// refuse does not use [front.WriteError], which would ask for a bearer token.
func refuse(w http.ResponseWriter, r *http.Request, at api.InPort, refusal *api.Error) {
	if refusal.Code == api.SandboxEnded && !cameByLink(r) {
		writeBadGateway(w, at, refusal, "The sandbox was not found")
		return
	}
	front.WriteJSON(w, refusal.Code.Status(), api.ErrorBody{Error: *refusal})
}

func cameByLink(r *http.Request) bool {
	return r.URL.Query().Has(api.PortTokenParameter) || r.Header.Get(api.PortTokenHeader) != "" ||
		len(r.CookiesNamed(cookieName)) > 0
}

func writeBadGateway(w http.ResponseWriter, at api.InPort, refusal *api.Error, inTheirWords string) {
	front.WriteJSON(w, http.StatusBadGateway, badGateway{
		ErrorBody: api.ErrorBody{Error: *refusal}, Code: http.StatusBadGateway, Message: inTheirWords,
		SandboxID: strings.TrimPrefix(at.SandboxID, store.SandboxPrefix), Port: at.Port,
	})
}

// reportFailure answers a visit that was admitted, and did not reach the program.
func (h *handler) reportFailure(w http.ResponseWriter, r *http.Request, err error) {
	at, _ := h.Locate(r.URL.Host)
	refusal, ours := errors.AsType[*api.Error](err)
	switch {
	case !ours:
		refusal = api.Errorf(api.Unavailable,
			"the program on this port hung up, or does not speak plain HTTP; see its output")
		writeBadGateway(w, at, refusal, refusal.Message)
	case refusal.Code == api.Unavailable:
		writeBadGateway(w, at, refusal, "The sandbox is running but port is not open")
	case refusal.Code == api.SandboxEnded: // just now, and the request no longer shows how its visitor came
		writeBadGateway(w, at, refusal, "The sandbox was not found")
	default:
		front.WriteError(w, refusal)
	}
}
