package op

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// baseTemplate is the project's default image.
const baseTemplate = "base"

// resolveTemplate puts a snapshot_id or an image in the place of a template, so that routing, the handler
// and a repeat's key see only those.
func resolveTemplate(ctx context.Context, call *Call, given map[string]json.RawMessage, request reflect.Value) error {
	r, creates := reflect.TypeAssert[*api.CreateSandboxRequest](request.Addr())
	if !creates || r.Template == "" {
		return nil
	}
	if call.gave("image") || call.gave("snapshot_id") {
		return api.Errorf(api.InvalidArgument, "template stands for image or snapshot_id; give it or those")
	}
	template := r.Template
	r.Template = ""
	delete(given, "template")
	if template == baseTemplate {
		return nil
	}
	_, err := call.Catalog.Snapshot(ctx, call.Project, template)
	switch {
	case err == nil || strings.HasPrefix(template, store.SnapshotPrefix): // which must not be asked of a registry
		r.SnapshotID, given["snapshot_id"] = template, Quote(template)
	case api.CodeOf(err) == api.NotFound:
		r.Image, given["image"] = template, Quote(template)
	default:
		return err
	}
	return nil
}
