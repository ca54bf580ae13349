package e2e

import (
	"archive/tar"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestRootOfAContainerWithFewIDsGivesEachProjectASlice(t *testing.T) {
	t.Parallel()
	const containerRoot = firstSubordinate + 1<<20
	s := newServer(t, asRoot, "--spares", "0")
	check(t, os.Chown(filepath.Dir(string(s.state)), containerRoot, containerRoot))
	s.prepare = func(c *exec.Cmd) {
		all := []syscall.SysProcIDMap{{HostID: containerRoot, Size: 65536}}
		c.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: all, GidMappings: all,
			GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
		}
	}
	contains(t, finish(t, s.cli("doctor")).stdout, "limited  users", "ids up to 4094", "ok       sandbox", "ok       images")
	s.start(t)

	image := newDepot(t).push(t, "owners:1", imageOf(t, []string{"PATH=/bin"}, busybox(t), layerOf(t,
		entry{tar.Header{Name: "low", Mode: 0o644, Uid: 33, Gid: 4094}, ""},
		entry{tar.Header{Name: "high", Mode: 0o644, Uid: 5000, Gid: 65534}, ""})))
	owners := map[uint32]bool{}
	for _, project := range []*server{s.newProject(t, allGrants...), s.newProject(t, allGrants...)} {
		project.limit(t, api.Limits{AllowImages: hostAndDepots})
		b := project.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		equal(t, "its users", b.sh(t, "touch file; id -u; sudo id -u; sudo -u nobody id -u"), "1000\n0\n65534\n")
		file := must(os.Stat(s.state.Path("workspaces/" + project.project.ProjectID + "/w/file")))(t)
		owners[file.Sys().(*syscall.Stat_t).Uid] = true
		// Its root can change only what belongs to one of the project's ids.
		job := project.job(t, api.RunJobRequest{Image: image, Command: "stat -c %u:%g /low /high; sudo chmod 600 /low /high"})
		equal(t, "an image's owners", job.Output, "33:4094\n65534:65534\n")
	}
	equal(t, "host ids of two projects", len(owners), 2)
}
