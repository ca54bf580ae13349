package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/sys/mountinfo"
)

func TestOwnGroupIsFoundInEachLayout(t *testing.T) {
	top := t.TempDir()
	scope := filepath.Join(top, "a.scope")
	if err := errors.Join(os.Mkdir(scope, 0o700), os.WriteFile(filepath.Join(scope, "cgroup.controllers"), []byte("io memory pids\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	unified := &mountinfo.Info{FSType: "cgroup2", Root: "/", Mountpoint: top}
	delegated := Group{Unified: true, Folders: map[string]string{memory: scope, pids: scope}}
	for name, c := range map[string]struct {
		memberships string
		mounts      []*mountinfo.Info
		want        Group
	}{
		"v2":                {"0::/a.scope\n", []*mountinfo.Info{unified}, delegated},
		"v2, from the leaf": {"0::/a.scope/" + serverLeaf + "\n", []*mountinfo.Info{unified}, delegated},
		"v1 beside v2, in a container": {
			"4:memory:/docker/1/app\n3:cpu,cpuacct:/docker/1\n2:pids:/elsewhere\n0::/a.scope\n",
			[]*mountinfo.Info{
				unified,
				{FSType: "cgroup", Root: "/docker/1", Mountpoint: "/m", VFSOptions: "rw,memory"},
				{FSType: "cgroup", Root: "/docker/1", Mountpoint: "/c", VFSOptions: "rw,cpu,cpuacct"},
				{FSType: "cgroup", Root: "/docker/1", Mountpoint: "/p", VFSOptions: "rw,pids"},
			},
			Group{Folders: map[string]string{memory: "/m/app", cpu: "/c", cpuTime: "/c"}},
		},
	} {
		got, err := locate(c.memberships, c.mounts)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}
