package job

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// requestOf names what a job that was queued is to run. It is sealed, since a caller may write a key out.
func requestOf(r store.Job) store.SealedID {
	return store.SealedID{Owner: r.ID, Kind: store.SealedRequest, Project: r.Project}
}

// storedOrder returns what a queued job is to run.
func (s *Service) storedOrder(r store.Job) (o order, err error) {
	request, err := s.Gate.Vault.Unseal(context.Background(), requestOf(r))
	if errors.Is(err, vault.ErrReset) {
		return o, api.Errorf(api.Conflict,
			"the vault was reset while the job was queued, and its command was lost with it; run it again")
	} else if err != nil {
		return o, err
	}
	return o, json.Unmarshal(request, &o)
}

// sealClearRequests seals the requests that an earlier version left in clear in the jobs' records.
func (s *Service) sealClearRequests(records []store.Job) error {
	var texts []vault.Text
	for i, record := range records {
		if record.Request != "" {
			texts = append(texts, vault.Text{SealedID: requestOf(record), Content: []byte(record.Request)})
			records[i].Request = ""
		}
	}
	if texts == nil {
		return nil
	}
	return s.Gate.Vault.Seal(s.Store.ReplaceClearRequests, texts...)
}
