package op

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

func TestCallersThatComeWithAnErrorHaveNoRights(t *testing.T) {
	records, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	directory := &project.Directory{Store: records}
	adminUntil := func(expiry time.Time) project.Caller {
		_, token, err := directory.Issue(store.Token{ExpiresAt: expiry}, false, api.Event{})
		if err != nil {
			t.Fatal(err)
		}
		caller, _ := directory.Authenticate(t.Context(), token)
		return caller
	}
	if !adminUntil(time.Time{}).Admin() {
		t.Error("a valid admin token is not the admin")
	}
	unknown, _ := directory.Authenticate(t.Context(), "sbl_unknown")
	for name, caller := range map[string]project.Caller{"zero": {}, "unknown": unknown, "expired": adminUntil(time.Unix(1, 0))} {
		if caller.Admin() {
			t.Errorf("the %s caller is the admin", name)
		}
		for _, o := range All() {
			if err := o.Permit(caller); api.CodeOf(err) != api.Unauthenticated {
				t.Errorf("%s for the %s caller: %v", o.Name, name, err)
			}
		}
	}
}

func TestZeroValuesSelectNothing(t *testing.T) {
	if missing, _ := (project.Grants{}).Find(api.GrantSecrets); project.GrantCovers(missing, "github/token") {
		t.Error("a grant that is missing covers a secret")
	}
	if _, err := new(admin.Service).EndHere(t.Context(), admin.Ending{}); err == nil {
		t.Error("an ending that names nothing was carried out")
	}
}
