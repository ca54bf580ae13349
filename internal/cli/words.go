package cli

import "strings"

// What the CLI knows of a server by heart, since it cannot import one on every system. A test holds the two equal.
const (
	defaultProject    = "default"
	masterKeyFile     = "master.key"
	secretNamePattern = `\w[\w.-]{0,63}/\w[\w.-]{0,127}`
	stillPulling      = "the image is still being pulled"
	offlineHint       = "It has no network, which may be why it failed. Pass network: true, or for a live sandbox call rent_set_network."
)

// inOurWords turns the advice that a server gives to agents into advice for this command line.
var inOurWords = strings.NewReplacer(
	"rent_list_sandboxes", `"sublet sandbox ls"`, "rent_list_processes", `"sublet sandbox ps"`,
	"rent_resume_sandbox", `"sublet sandbox resume"`, "rent_kill_process", `"sublet sandbox kill"`,
	"executor_sandbox shows its newest snapshots", `"sublet snapshot ls" shows them`, "start it with pty: true", `start one with "sublet sandbox shell"`,
	"use the one that executor_run returned", `"sublet job ls" shows its jobs`,
	"executor_sandbox lists its ssh_hosts", `"sublet ssh-host ls" lists them`, "only executor_ssh_run", `only "sublet ssh"`,
	"executor_sandbox lists", `"sublet secret ls" lists`, "pass terminate", "pass --terminate",
	"or delete it with force", "or pass --force", "delete it by force", "discard it",
	"keep: files", "--keep files",
	"pass wait_s", "pass --wait", "timeout_s must", "the timeout, in seconds, must",
)
