package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// packageScript builds a package whose installation adds an account and a set-uid file, and a repository of it.
const packageScript = `mkdir -p p/DEBIAN p/usr/bin p/usr/share/sublet-demo && cd p &&
printf '#!/bin/sh\necho installed\n' >usr/bin/sublet-demo && chmod 4755 usr/bin/sublet-demo &&
printf 'Package: sublet-demo\nVersion: 1\nArchitecture: all\nMaintainer: Sublet <sublet@world.test>\nDescription: demo\n' >DEBIAN/control &&
printf '#!/bin/sh\nset -e\nuseradd --system demo\nldconfig\n' >DEBIAN/postinst && chmod 755 DEBIAN/postinst &&
cd .. && dpkg-deb --root-owner-group -Zgzip -b p demo.deb &&
{ cat p/DEBIAN/control; echo Filename: demo.deb; echo Size: $(wc -c <demo.deb); echo SHA256: $(sha256sum <demo.deb | cut -c-64); } >Packages`

// installsPackages checks that apt-get works in a sandbox, from a repository on the internet.
func installsPackages(t *testing.T, s *server, image string) {
	testenv.NeedPrograms(t, "dpkg-deb")
	build := exec.Command("sh", "-c", packageScript)
	build.Dir = t.TempDir()
	equal(t, "building the package", finish(t, build).status, 0)
	site := newSite(t, "http", http.FileServer(http.Dir(build.Dir)))
	s.grant(t, api.GrantEgress, api.SetGrantRequest{})
	must(s.admin(t).SetNetwork(t.Context(), api.SetNetworkRequest{InProject: s.project, Network: api.Network{AllowHosts: []string{site.name}}}))(t)

	b := s.rent(t, api.CreateSandboxRequest{Image: image, Reach: api.Reach{Network: new(true)}})
	result := b.exec(t, fmt.Sprintf(`set -e; sudo rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] %s ./' | sudo tee /etc/apt/sources.list
		sudo apt-get update; sudo apt-get install -y sublet-demo`, site.url))
	equal(t, result.Stdout+result.Stderr, result.Outcome, exited(0))
	lacks(t, result.Stderr, "W:", "E:")
	equal(t, "what it installed", b.sh(t, "sublet-demo; sudo -u demo whoami"), "installed\ndemo\n")
	equal(t, "a snapshot's", s.job(t, api.RunJobRequest{SnapshotID: b.snapshot(t), Command: "sublet-demo && sudo dpkg -r sublet-demo >/dev/null"}).Output, "installed\n")
	equal(t, "the next sandbox", s.job(t, api.RunJobRequest{Image: image, Command: "sublet-demo"}).Outcome, exited(127))
	if _, err := os.Lstat("/usr/bin/sublet-demo"); err == nil {
		t.Error("the host has the package")
	}
}

func TestPackagesInstallInTheHostImage(t *testing.T) {
	testenv.NeedRoot(t)
	installsPackages(t, oneProject(t, allGrants...), "host")
}

var debian = sync.OnceValues(func() (v1.Layer, error) {
	return tarball.LayerFromFile("../.tools/debian.tar", tarball.WithCompressedCaching)
})

func TestPackagesInstallInADebianImage(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		layer, err := debian()
		testenv.Need(t, err == nil, `a Debian system, which "make test" bootstraps as root`)
		image := newDepot(t).push(t, "debian:12", imageOf(t, nil, layer))
		must(s.pull(t, image))(t)
		installsPackages(t, s, image)
		equal(t, "su", s.job(t, api.RunJobRequest{Image: image, Command: "/usr/bin/sudo su -c whoami; sudo su - user -c whoami"}).Output, "root\nuser\n")
		equal(t, "a login shell's sudo", s.job(t, api.RunJobRequest{Image: image, Command: "bash -lc 'sudo whoami'"}).Output, "root\n")
	})
}

func TestPipInstalls(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		testenv.Need(t, *b.exec(t, "/usr/bin/python3 -m pip --version").ExitCode == 0, "pip, from the package python3-pip")
		b.sh(t, `mkdir -p w/demo-1.dist-info && cd w && echo 'def main(): print("installed")' >demo.py && cd demo-1.dist-info &&
			printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >METADATA && printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL &&
			printf '[console_scripts]\nsublet-demo = demo:main\n' >entry_points.txt && touch RECORD && cd .. && /usr/bin/python3 -m zipfile -c ../demo-1-py3-none-any.whl *`)
		if b.sandbox.Features.WritableSystem {
			equal(t, "for all", b.sh(t, "sudo /usr/bin/python3 -m pip install -q --no-index *.whl && command -v sublet-demo"), "/usr/local/bin/sublet-demo\n")
		}
		equal(t, "for the user", b.sh(t, "/usr/bin/python3 -m pip install -qI --no-index *.whl && ~/.local/bin/sublet-demo && sublet-demo"), "installed\ninstalled\n")
	})
}

func TestExposedPathsMayLeadThroughLinks(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		top := m.folder(t)
		equal(t, "the folders", finish(t, m.command("sh", "-ec", `cd "$0"; chmod 755 .; mkdir -p real/sub outer; echo text >real/sub/file; ln -s real link; ln -s ../real outer/link`, top)), outcome{})
		s := startServer(t, m, "--spares", "0", "--expose", top+"/link/sub", "--expose", top+"/outer/link/sub", "--expose", top+"/outer", "--expose", "/bin/sh")
		equal(t, "each way to it", s.job(t, command("cd "+top+"; cat {real,link,outer/link}/sub/file")).Output, "text\ntext\ntext\n")
	})
}
