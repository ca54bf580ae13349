package e2b

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// loginScript runs $1 as a login shell would, but keeps the image's PATH first, and always has sudo.
const loginScript = `_path=$PATH
[ ! -r /etc/profile ] || . /etc/profile
[ "$PATH" = "$_path" ] || PATH=$_path:$PATH
PATH=$PATH:` + guestapi.OwnFolder + `/bin
for _path in ~/.bash_profile ~/.profile; do [ ! -r "$_path" ] || { . "$_path"; break; }; done
eval "set --; unset _path; $1"`

// addAccountScript adds the account $0 unless it exists. Not every image has useradd.
// A home that is elsewhere gets a link in /home, where [homeOf] expects it.
const addAccountScript = `set -e
if grep -qs "^$0:" /etc/passwd; then
	home=$(grep "^$0:" /etc/passwd | head -n 1 | cut -d: -f6)
	[ ! -d "$home" ] || [ -e "/home/$0" ] || { mkdir -p /home; ln -sf "$home" "/home/$0"; }
	exit
fi
id=1000
while grep -qs "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
echo "$0:x:$id:$id::/home/$0:$(command -v bash || echo /bin/sh)" >>/etc/passwd
echo "$0:x:$id:" >>/etc/group
mkdir -p "/home/$0"
[ ! -d /etc/skel ] || cp -a /etc/skel/. "/home/$0"
chown -R "$id:$id" "/home/$0"`

// These are the last words of a [trialScript] that fails.
const (
	startFailed = "The start command has failed."
	neverReady  = "The ready command has not succeeded within 45 seconds."
)

// trialScript starts $1 and repeats $2 until that succeeds, for as long as a new sandbox waits for a HEALTHCHECK.
const trialScript = `eval "exec $1" &
start=$! end=$(($(date +%s) + 45))
check() {
	if [ -n "$start" ] && ! kill -0 $start 2>/dev/null; then
		wait $start || { echo "` + startFailed + `"; exit 1; }
		start= # a shell tells a status only once
	fi
	[ "$(date +%s)" -le $end ] || { eval "$1"; echo; echo "` + neverReady + `"; exit 1; }
}
until eval "$2" >/dev/null 2>&1; do check "$2"; sleep 0.1; done
check :`

// These match what the SDK's waitForPort and waitForProcess have sent in its versions.
var (
	waitsForPort    = regexp.MustCompile(`^(?:\[ -n "\$\(ss -Htuln sport = :(\d+)\)" \]|ss -tuln \| grep :(\d+))$`)
	waitsForProcess = regexp.MustCompile(`^pgrep (\w[\w.-]*) > /dev/null$`)
)

// withGrepAlone lets those work in an image that lacks ss and pgrep, which E2B would have installed.
func withGrepAlone(ready string) string {
	if found := waitsForProcess.FindStringSubmatch(ready); found != nil {
		return "grep -qs " + found[1] + " /proc/[0-9]*/comm"
	} else if found := waitsForPort.FindStringSubmatch(ready); found != nil {
		port, _ := strconv.Atoi(found[1] + found[2])
		// The states are TCP's LISTEN, and that of a UDP socket with no peer.
		return fmt.Sprintf(`grep -qsE '^ *[0-9]+: [0-9A-F]+:%04X 0+:0000 (0A|07)' /proc/net/tcp* /proc/net/udp*`, port)
	}
	return ready
}
