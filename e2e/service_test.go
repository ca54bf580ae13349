package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestCLIStartsNoServerInPlaceOfTheService(t *testing.T) {
	asRoot.need(t)
	_, err := os.Stat("/etc/systemd")
	testenv.Need(t, err == nil, "a folder /etc/systemd to mount over")
	t.Parallel()
	// Its mounts give it the files by which a machine with the package is known, and a state folder of its own.
	session := asRoot.command("sh", "-ec", `
		mount --bind "$1" /var/lib; mount -t tmpfs none /run; mount -t tmpfs none /etc/systemd
		trap '"$0" stop --all' EXIT
		wants=/etc/systemd/system/multi-user.target.wants
		mkdir -p $wants; touch $wants/sublet.service
		echo "with no systemd"; "$0" sandbox create >/dev/null; "$0" stop >/dev/null
		mkdir -p /run/systemd/system
		"$0" run -- echo "in its place" || echo refused
		"$0" stop --all
		rm $wants/sublet.service
		"$0" run -- echo disabled`, binary, asRoot.folder(t))
	session.Env = append(session.Env, "SUBLET_LISTEN=127.0.0.1:0", "SUBLET_SPARES=0")
	session.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	result := finish(t, session)
	contains(t, result.stdout, "with no systemd\nrefused\nStopped the server, and ended 1 sandbox ", "\ndisabled\n")
	contains(t, result.stderr, "systemctl start sublet")
}
