package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// flipByte changes one in the middle of a file.
func flipByte(t *testing.T, file string) {
	t.Helper()
	content := must(os.ReadFile(file))(t)
	content[len(content)/2] ^= 1
	check(t, os.WriteFile(file, content, 0o600))
}

func TestSandboxWithADamagedImageComesBackWithItsFiles(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		damages := map[string]func(image string){
			"needs":  func(image string) { flipByte(t, image+"/needs") },
			"kernel": func(image string) { flipByte(t, image+"/checkpoint.img") },
			"pages":  func(image string) { flipByte(t, image+"/pages.img") },
			"cut":    func(image string) { check(t, os.Truncate(image+"/pages.img", 1<<16+32)) },
			"gone":   func(image string) { check(t, os.RemoveAll(image)) },
		}
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		for name, damage := range damages {
			p := b.start(t, "echo "+name+" >file; echo up; sleep 600")
			p.await(t, "up")
			b.hibernate(t)
			damage(s.images(t)[0])
			note := b.resume(t).Note
			contains(t, note, "its memory is lost")
			contains(t, note, "its image")
			contains(t, note, p.ProcessID)
			equal(t, name+": the process", p.wait(t).Reason, api.ReasonLost)
			equal(t, name+": the files", b.sh(t, "cat file"), name+"\n")
			s.awaitImages(t, 0)
		}

		b.start(t, "sleep 600")
		snapshot := b.snapshotWithMemory(t)
		damages["pages"](s.images(t)[0])
		copied := s.from(t, snapshot)
		contains(t, copied.sandbox.Note, "its processes are lost")
		equal(t, "the copy", []any{len(copied.processList(t)), copied.sh(t, "ls")}, []any{0, "file\n"})
		contains(t, must(b.tryRollback(t, snapshot))(t).Note, "its memory is lost")
		equal(t, "after a rollback", b.sh(t, "ls; pgrep sleep || true"), "file\n")
	})
}

func TestProcessesAreLostIfAProgramOfTheirsHasChanged(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s := startGVisorServer(t, m, "--spares", "0")
		folder, _ := checkout(t, m)
		program := filepath.Join(folder, "program")
		install := func(from string) {
			check(t, os.WriteFile(program+".new", must(os.ReadFile(from))(t), 0o755))
			check(t, os.Rename(program+".new", program))
		}
		install("/usr/bin/cat")
		check(t, s.addFolder(t, "tools", api.HostFolder{Path: folder, Live: true, ReadOnly: true}))
		b := s.inGVisor(t, api.CreateSandboxRequest{Workspace: "tools"})
		p := b.startWithStdin(t, "./program")
		p.typeAndAwait(t, "one\n", "one")
		b.hibernate(t)
		b.resume(t)
		p.typeAndAwait(t, "two\n", "two")

		b.hibernate(t)
		install("/usr/bin/tac")
		contains(t, b.resume(t).Note, `/program", which a process had loaded, has changed`)
		equal(t, "the process", p.wait(t).Reason, api.ReasonLost)

		// One that has changed already could not be restored, so the sandbox stays in memory.
		install("/usr/bin/cat")
		p = b.startWithStdin(t, "./program")
		p.typeAndAwait(t, "three\n", "three")
		install("/usr/bin/tac")
		refused(t, errorOf(b.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox, Memory: true})), api.Conflict, "has changed")
		contains(t, b.pause(t).Note, "frozen")
		b.resume(t)
		p.typeAndAwait(t, "four\n", "four")
	})
}

func TestMemorySnapshotGivesBubblewrapItsFiles(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	b := s.inGVisor(t, api.CreateSandboxRequest{})
	b.startWithStdin(t, adder).add(t, 5, 5)
	copied := s.rent(t, api.CreateSandboxRequest{SnapshotID: b.snapshotWithMemory(t), Isolation: api.IsolationBubblewrap})
	contains(t, copied.sandbox.Note, "they need isolation: gvisor")
	equal(t, "its files", copied.sh(t, "cat sums"), "5\n")
}

func TestEndOfATokensWorkReachesProcessesOnDisk(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	b := s.inGVisor(t, api.CreateSandboxRequest{})
	other, id := s.newToken(t, api.CreateTokenRequest{})
	p := b.process(box{other, b.InSandbox, b.sandbox}.start(t, "sleep 600").ProcessID)
	b.hibernate(t)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: id, Terminate: true}))(t)
	contains(t, b.resume(t).Note, "the work of a token")
	equal(t, "the process", []any{p.wait(t).Running, b.sh(t, "pgrep sleep || true")}, []any{false, ""})
}
