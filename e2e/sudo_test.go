package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func eachSudoBox(t *testing.T, test func(*testing.T, box)) {
	eachBox(t, func(t *testing.T, b box) {
		if equal(t, "sudo", b.sandbox.Features.Sudo, b.sandbox.Features.RootUser); b.sandbox.Features.Sudo {
			test(t, b)
		} else {
			contains(t, b.exec(t, "/.sublet/bin/sudo id").Stderr, "has no sudo")
		}
	})
}

func TestSudoActsAsUsersExpect(t *testing.T) {
	eachSudoBox(t, func(t *testing.T, b box) {
		for script, want := range map[string]string{
			`sudo id -u; sudo -n -H -- whoami; sudo sudo -u user whoami`:                   "0\nroot\nuser\n",
			`sudo -u nobody -g root id -gn; sudo -u '#1000' id -un`:                        "root\nuser\n",
			`echo in | sudo -S tee /root/f | wc -c; sudo cat /root/f`:                      "3\nin\n",
			`sudo sh -c 'echo e >&2; exit 7' 2>&1; echo $?`:                                "e\n7\n",
			`(sudo sh -c 'kill -QUIT $$'; echo $?) 2>/dev/null`:                            "131\n",
			`cd /tmp; sudo pwd; sudo -D /usr pwd; sudo -i pwd`:                             "/tmp\n/usr\n/root\n",
			`export A=1 B=2; sudo C=3 sh -c 'echo $A,$C,$HOME,$USER,$SUDO_USER'`:           ",3,/root,root,user\n",
			`export A=1 B=2; sudo -E printenv A; sudo --preserve-env=B sh -c 'echo $A,$B'`: "1\n,2\n",
			`echo 'whoami' | sudo -s; sudo -s echo 'a  b' '$USER' '$(id)'`:                 "root\na  b root $(id)\n",
			`sudo printf %s $'\xff' | od -An -tx1`:                                         " ff\n",
			`sudo -v && sudo -k && sudo -l >/dev/null && echo fine`:                        "fine\n",
			`sudo -b sh -c 'read x <go; echo late' <&- >/dev/null 2>&1; echo at once`:      "at once\n",
			`sudo nosuch 2>&1; sudo -u nosuch id 2>&1; echo $?`:                            "sudo: nosuch: command not found\nsudo: unknown user nosuch\n1\n",
			`sudo grep -E 'NoNewPrivs|Seccomp:|CapBnd' /proc/self/status`:                  b.shAs(t, "root", `grep -E 'NoNewPrivs|Seccomp:|CapBnd' /proc/self/status`),
			`umask 077; sudo sh -c umask; umask 0; sudo sh -c umask`:                       "0077\n0022\n",
			`EDITOR='cp /etc/hostname' sudo -e /root/edited; sudo cat /root/edited`:        "sandbox\n",
			`sudo su -c whoami; sudo su - user -c whoami`:                                  "root\nuser\n",
			`sudo rm /.sublet/guest 2>&1 | grep -c Read-only`:                              "1\n",
		} {
			equal(t, script, b.exec(t, script).Stdout, want)
		}
	})
}

func TestSudoPassesSignalsAndLeavesNothing(t *testing.T) {
	eachSudoBox(t, func(t *testing.T, b box) {
		p := b.start(t, `sudo sh -c 'trap "echo bye; exit 3" TERM; setsid sleep 601 & echo up; wait'`)
		p.await(t, "up")
		must(p.kill(t, ""))(t)
		equal(t, "after TERM", textOf(p.wait(t)), "up\nbye\n")
		p = b.start(t, `sudo sh -c 'sleep 602 & echo up; wait'`)
		p.await(t, "up")
		must(p.kill(t, "KILL"))(t)
		eventually(t, "root's processes are gone", func() bool { return b.exec(t, "pgrep -f 'sleep 60[12]'").Stdout == "" })

		shell := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: "sudo bash --norc; echo back"}, PTY: true})
		shell.typeAndAwait(t, "sh -c 'echo sl$((1+1))ep; exec sleep 600'\n", "sl2ep")
		lacks(t, shell.typeAndAwait(t, "\x03", "# $"), "no job control")
		shell.typeAndAwait(t, "exit\n", "back")
	})
}

func TestSudoLeavesTheTerminalToItsCaller(t *testing.T) {
	eachSudoBox(t, func(t *testing.T, b box) {
		shell := b.terminal(t, "bash --norc")
		shell.typeAndAwait(t, "sudo sh -c 'echo u$((1+1))p; until [ -e go ]; do sleep .01; done'\n", "u2p")
		shell.typeAndAwait(t, "echo ahe$((1+1))d\n", "ahe")
		b.sh(t, "touch go")
		shell.await(t, "ahe2d")

		shell.typeAndAwait(t, "sudo sh -c 'echo u$((1+2))p; exec sleep 603'\n", "u3p")
		stateIs := func(want string) {
			eventually(t, "the command is in state "+want, func() bool { return b.exec(t, "ps -o state= -C sleep").Stdout == want })
		}
		stateIs("S\n")
		for range 2 {
			shell.typeAndAwait(t, "\x1a", "Stopped")
			stateIs("T\n")
			shell.typeAndAwait(t, "fg\n", "sleep 603")
			stateIs("S\n")
		}
		must(shell.send(t, api.Input{Data: "\x03"}))(t)
		stateIs("")
	})
}

func TestAccountsHaveTheirGroups(t *testing.T) {
	testenv.NeedRoot(t)
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	b.sh(t, `printf 'extra:x:777:user,daemon\nbeyond:x:70000:user\n' | /usr/bin/sudo tee -a /etc/group; echo text | sudo install -g extra -m 640 /dev/stdin /shared`)
	equal(t, "of commands", b.sh(t, "id -G; sudo -u daemon id -Gn; sudo id -G"), "1000 777\ndaemon extra\n0\n")
	must(b.read(t, "/shared"))(t)
	b.sh(t, "sudo sed -i /extra/d /etc/group")
	refused(t, errorOf(b.read(t, "/shared")), api.PermissionDenied)
}

func TestSudoCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	b := startServer(t, ownMode(), "--sudo=false", "--spares", "0").rent(t, api.CreateSandboxRequest{})
	equal(t, "the feature", b.sandbox.Features.Sudo, false)
	result := b.exec(t, "sudo id -u; /.sublet/bin/sudo id -u")
	equal(t, "root's id", result.Stdout, "")
	contains(t, result.Stderr, "turned that off")
}
