package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestGuardedPathsOfALiveFolderCannotBeMovedAway(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := sharedGVisorServer(t, m).newProject(t, allGrants...)
		d := newDesk(t, s)
		d.host(t, "echo KEY=dummy-value >.env; echo .env >.subletignore")
		check(t, s.addFolder(t, "app", api.HostFolder{Path: d.folder, Live: true}))
		r := withGVisor
		r.Workspace = "app"
		b := s.rent(t, r)
		for _, user := range b.users() {
			equal(t, "what "+user+" got through", b.shAs(t, user, `for try in 'grep KEY .env' 'mv .env moved' 'rm -f .env' \
				'ln .env link' 'touch new; mv -f new .env' 'mv .git moved' 'chmod 777 .git; stat -c %a .git | grep 777'; do
				if sh -c "$try" 2>/dev/null; then echo "$try"; fi; done`), "")
		}
		equal(t, "on the host", d.host(t, "cat .env; git log --format=%s"), "KEY=dummy-value\nfirst\n")
	})
}

func TestOverlayCopiesNoSetIDFileIntoALiveFolder(t *testing.T) {
	testenv.NeedPrograms(t, "unshare")
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := sharedGVisorServer(t, m).newProject(t, allGrants...)
		folder, _ := checkout(t, m)
		check(t, os.Mkdir(folder+"/lower", 0o755))
		for name, mode := range map[string]fs.FileMode{"plain": 0o755, "raised": 0o755 | fs.ModeSetuid} {
			file := folder + "/lower/" + name
			check(t, os.WriteFile(file, nil, 0o755))
			if owner := int(ownerOf(t, folder)); m != asSelf {
				check(t, os.Chown(file, owner, owner))
			}
			check(t, os.Chmod(file, mode))
		}
		check(t, s.addFolder(t, "app", api.HostFolder{Path: folder, Live: true}))
		r := withGVisor
		r.Workspace = "app"
		s.rent(t, r).sh(t, `mkdir upper spare; unshare -Urm sh -ec '
			mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=spare none /mnt
			touch /mnt/plain; touch /mnt/raised || true'`)
		copies := must(filepath.Glob(folder + "/upper/*"))(t)
		contains(t, strings.Join(copies, " "), "/upper/plain")
		for _, file := range copies {
			equal(t, "set-id bits of "+file, must(os.Stat(file))(t).Mode()&(fs.ModeSetuid|fs.ModeSetgid), 0)
		}
	})
}
