package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func slowUnderGVisor(t *testing.T) {
	t.Helper()
	if !underGVisor() {
		t.Skip("it is slow, and runs with -isolation=gvisor")
	}
}

// asCodex starts bubblewrap as Codex does for its mode workspace-write.
const asCodex = `bwrap --new-session --die-with-parent --ro-bind / / --dev /dev --bind /tmp /tmp --bind /work /work \
	--ro-bind /work/.git /work/.git --perms 555 --tmpfs /work/.codex --remount-ro /work/.codex \
	--unshare-user --unshare-pid --unshare-ipc --unshare-net --proc /proc --cap-drop ALL -- `

func TestBubblewrapConfinesACommandUnderGVisor(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.sh(t, "mkdir .git")
		for _, user := range b.users() {
			equal(t, "what "+user+" can do", b.shAs(t, user, asCodex+`sh -c 'echo $$; grep -c : /proc/net/dev
				for file in /tmp/$USER .git/new .codex/new ~/new; do touch $file 2>/dev/null && echo $file; done; true'`),
				"2\n1\n/tmp/"+user+"\n")
		}
		equal(t, "its work", b.sh(t, asCodex+"sh -c 'echo made >file'; cat file"), "made\n")

		// It needs openat2, with which no set-id file may reach a live folder.
		folder, _ := checkout(t, s.mode)
		check(t, s.addFolder(t, "app", api.HostFolder{Path: folder, Live: true}))
		b = s.inGVisor(t, api.CreateSandboxRequest{Workspace: "app"})
		equal(t, "in a live folder", b.sh(t, strings.ReplaceAll(asCodex, "/work", "$(pwd -P)")+`perl -e '
			for $mode (0755, 04755) { syscall 437, -100, "made$mode", pack("Q3", 65, $mode, 0), 24 }'
			find . -name 'made*' -printf '%m\n' | sort -u`), "755\n")
	})
}

func TestNamespacesUndoNoLimitUnderGVisor(t *testing.T) {
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := s.inGVisor(t, api.CreateSandboxRequest{Resources: api.Resources{MaxProcesses: 50}})
		equal(t, "the limit on processes", b.shAs(t, "root", `unshare -UrmC sh -c 'mount -t cgroup2 none /mnt && echo mounted
			echo max >/mnt/pids.max; mount -o remount,rw,bind /sys/fs/cgroup; echo max >/sys/fs/cgroup/pids.max'
			cat /sys/fs/cgroup/pids.max /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/pids.max`), "mounted\n50\n50\n")
	})
}

func TestChromiumHasItsOwnSandboxUnderGVisor(t *testing.T) {
	slowUnderGVisor(t)
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := s.inGVisor(t, withMemory(1024))
		b.needOnHost(t, "chromium")
		const status = "chromium --headless --allow-chrome-scheme-url --dump-dom chrome://sandbox"
		contains(t, b.sh(t, status), "You are adequately sandboxed", ">Namespace<")
		if s.mode == ownMode() {
			contains(t, b.shAs(t, "root", status), "You are NOT adequately sandboxed") // with it, it would refuse root
		}
	})
}

func TestRealAgentsKeepTheirOwnSandboxUnderGVisor(t *testing.T) {
	slowUnderGVisor(t)
	needWorld(t)
	testenv.NeedPrograms(t, "socat") // for Claude Code's
	eachGVisorProject(t, func(t *testing.T, s *server) {
		const command = "echo edited >file; touch ~/outside || echo confined >>file"
		for _, c := range []struct {
			variable, args string
			isConfined     bool
		}{
			{"ANTHROPIC_API_KEY", "--draft claude claude -p --allowedTools Bash", true},
			// This one leaves its setting in the login that the next shares.
			{"OPENAI_API_KEY", "--draft plain --isolation bubblewrap codex exec", false},
			{"OPENAI_API_KEY", "--draft codex codex exec", true},
			{"OPENAI_API_KEY", "--draft flag codex exec --sandbox danger-full-access", false},
		} {
			d, args := withRealAgents(t, s, command, c.variable), strings.Fields(c.args)
			d.host(t, `mkdir .claude
				echo '{"sandbox":{"enabled":true,"failIfUnavailable":true}}' >.claude/settings.json`)
			agent := d.agent(args...)
			agent.Stdin = strings.NewReader("Edit the file\n")
			result := finish(t, agent)
			equal(t, c.args+": "+result.stderr, result.status, 0)
			diff := d.ok(t, "diff", args[1])
			equal(t, c.args+" has edited: "+result.stderr, strings.Contains(diff, "+edited"), true)
			equal(t, c.args+" is confined", strings.Contains(diff, "+confined"), c.isConfined)
			d.ok(t, "sandbox", "rm", args[1])
		}
	})
}
