package capacity

import (
	"fmt"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestEachSandboxSeesAnAreaAtItsOwnPlace(t *testing.T) {
	first, second := &writer{}, &writer{}
	f := newFixture(t, first, second)
	shared := f.area
	shared.Folder = t.TempDir()
	f.Watch(first, first.WorkDir(), shared)
	f.Exempt(first, first.WorkDir()+"/cache")
	f.Watch(second, "/data", shared)
	scratch, workspace := f.gauges[f.area.Folder], f.gauges[shared.Folder]

	for name, want := range map[string]*gauge{
		"file": workspace, "/work": workspace, "/work/file": workspace, "/src/app/file": workspace,
		"cache/file": nil, "/work/cache": nil, "../file": scratch, "/workspace": scratch, "~/file": scratch,
		"/data": scratch, "/": scratch,
	} {
		testenv.Equal(t, name, f.gaugeAt(first, name), want)
	}
	testenv.Equal(t, "the second's", f.gaugeAt(second, "/data/file"), workspace)
	for _, u := range f.usersOf(workspace) {
		want := map[Sandbox]string{first: "/src/app/ [/src/app/cache/]", second: "/data/ []"}[u.sandbox]
		testenv.Equal(t, "where deleted files count", fmt.Sprint(u.inside, " ", u.others), want)
	}
}
