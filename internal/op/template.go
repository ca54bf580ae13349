package op

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/sublet-sh/sublet/api"
)

// replaceTemplate puts a snapshot_id or an image in the place of a template, so that routing, the handler
// and a repeat's key see only those.
func replaceTemplate(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) error {
	r, creates := reflect.TypeAssert[*api.CreateSandboxRequest](request.Addr())
	if !creates || r.Template == "" {
		return nil
	}
	if call.gave("image") || call.gave("snapshot_id") {
		return api.Errorf(api.InvalidArgument, "template stands for image or snapshot_id; give it or those")
	}
	choice, err := call.Catalog.ResolveTemplate(ctx, call.Project, r.Template)
	r.Template = ""
	delete(given, "template")
	if choice.Snapshot != "" {
		r.SnapshotID, given["snapshot_id"] = choice.Snapshot, Quote(choice.Snapshot)
	} else if choice.Image != "" {
		r.Image, given["image"] = choice.Image, Quote(choice.Image)
	}
	return err
}
