package e2b

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image"
)

// The labels by which an image is a template.
const (
	buildLabel = "e2b.build"
	userLabel  = "e2b.user"
	// workDirLabel is empty where commands start in their user's home.
	workDirLabel = "e2b.workdir"
)

// Each step has the same number of lines, so that a failed line tells its step.
const headLines, stepLines = 6, 3

// These keep a template within the limits of a build, whose refusals would name what the SDK's user has never seen.
const (
	maxSteps     = 600
	maxCopies    = 256
	maxLineBytes = 64<<10 - 2
)

// firstLineOf takes a step's number, from 1.
func firstLineOf(step int) int { return headLines + (step-1)*stepLines + 1 }

// stepAt returns the SDK's name for the step that has a line.
func stepAt(line, steps int) string {
	switch {
	case line < firstLineOf(1):
		return "base"
	case line >= firstLineOf(steps+1):
		return "finalize"
	}
	return strconv.Itoa((line-firstLineOf(1))/stepLines + 1)
}

// A definition is a template as the SDK sends it.
type definition struct {
	FromImage    string          `json:"fromImage"`
	FromTemplate string          `json:"fromTemplate"`
	Registry     json.RawMessage `json:"fromImageRegistry"`
	Steps        []step          `json:"steps"`
	Force        bool            `json:"force"`
	StartCmd     string          `json:"startCmd"`
	ReadyCmd     string          `json:"readyCmd"`
}

type step struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	Force     bool     `json:"force"`
	FilesHash string   `json:"filesHash"`
}

// A translation makes a Dockerfile of a definition.
type translation struct {
	request api.BuildImageRequest
	lines   []string
	// user and workDir are those of the next step.
	user, workDir string
}

// translate returns the build of a definition on a base, which may be a template itself.
func translate(d definition, base api.Image, id buildID) (api.BuildImageRequest, error) {
	if len(d.Steps) > maxSteps {
		return api.BuildImageRequest{}, api.Errorf(api.TooLarge, "a template has at most %d steps", maxSteps)
	}
	t := &translation{
		request: api.BuildImageRequest{
			NoCache: d.Force, Contexts: map[string]string{}, BuildArgs: map[string]string{newline: "\n"},
		},
		user: cmp.Or(base.Labels[userLabel], guestapi.UserName), workDir: base.Labels[workDirLabel],
	}
	if !userForm.MatchString(t.user) || strings.Contains(t.workDir, "\n") {
		return t.request, api.Errorf(api.InvalidArgument, "the base has labels that no template has")
	}
	t.begin(base)
	for i, s := range d.Steps {
		t.skipTo(firstLineOf(i + 1))
		if s.Force && t.request.RerunFromLine == 0 {
			t.request.RerunFromLine = firstLineOf(i + 1)
		}
		problem := t.addStep(s)
		if problem = cmp.Or(problem, t.checkLinesFrom(firstLineOf(i+1))); problem != "" {
			return t.request, api.Errorf(api.InvalidArgument, "step %d, %.16s, %s", i+1, s.Type, problem)
		}
	}
	t.skipTo(firstLineOf(len(d.Steps) + 1))
	t.finish(d, id)
	if problem := t.checkLinesFrom(firstLineOf(len(d.Steps) + 1)); problem != "" {
		return t.request, api.Errorf(api.InvalidArgument, "the start command, with the ready command, %s", problem)
	}
	t.request.Dockerfile = strings.Join(t.lines, "\n")
	return t.request, nil
}

func (t *translation) add(format string, args ...any) {
	t.lines = append(t.lines, fmt.Sprintf(format, args...))
}

func (t *translation) checkLinesFrom(first int) (problem string) {
	for _, line := range t.lines[first-1:] {
		if len(line) > maxLineBytes {
			return "is longer than its limit of 64 KiB"
		}
	}
	return ""
}

func (t *translation) skipTo(line int) {
	t.lines = append(t.lines, make([]string, line-1-len(t.lines))...)
}

// begin starts as E2B does: as user, in that account's home.
func (t *translation) begin(base api.Image) {
	t.add("FROM %s AS e2b-steps", base.Image)
	if base.Labels[buildLabel] == "" && base.Image != image.Host {
		t.addAccount(guestapi.UserName)
	}
	t.add("USER %s", t.user)
	t.add("SHELL %s", asJSON(t.shell()...))
}

func (t *translation) addAccount(name string) {
	t.add("USER root")
	t.add("RUN %s", asJSON("/bin/sh", "-c", addAccountScript, name))
}

var (
	userForm     = regexp.MustCompile(`^\w[\w.-]{0,31}(:\w[\w.-]{0,31})?$`)
	accountForm  = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	modeForm     = regexp.MustCompile(`^[0-7]{3,4}$`)
	variableForm = regexp.MustCompile(`^[\w.-]+$`)
	// plainCommand is one that a Dockerfile reads as it is, unless it has a heredoc.
	plainCommand = regexp.MustCompile(`^[\w./]([^\n\r]*[!-[\]-~])?$`)
)

// addStep returns what is wrong with the step, if anything.
func (t *translation) addStep(s step) (problem string) {
	args := make([]string, 4) // of which the last ones may be left out
	copy(args, s.Args)
	kind := strings.ToUpper(s.Type)
	switch {
	case args[0] == "":
		return "has no argument"
	case strings.Contains(strings.Join(s.Args, ""), "\x00"):
		return "has a NUL character"
	case kind == "RUN":
		return t.run(args[0], cmp.Or(args[1], t.user))
	case kind == "ENV":
		return t.setEnv(s.Args)
	case strings.ContainsAny(strings.Join(args, ""), "\r\n"):
		return "has a line break in an argument"
	case kind == "COPY":
		return t.copy(s.FilesHash, args[0], args[1], cmp.Or(args[2], t.user), args[3])
	case kind == "WORKDIR":
		t.workDir = absolute(cmp.Or(t.workDir, "/"), args[0])
		t.add("WORKDIR %s", quoted(t.workDir))
		t.add("SHELL %s", asJSON(t.shell()...))
		return ""
	case kind == "USER":
		return t.setUser(args[0])
	}
	return "is none of RUN, COPY, ENV, WORKDIR and USER"
}

const badUser = "has a user that is neither a name nor a number"

func (t *translation) run(command, user string) (problem string) {
	if !userForm.MatchString(user) {
		return badUser
	}
	if user != t.user {
		t.add("USER %s", user)
		defer t.add("USER %s", t.user)
	}
	if plainCommand.MatchString(command) && !strings.Contains(command, "<<") {
		t.add("RUN %s", command) // which reads better in the log
	} else {
		t.add("RUN %s", asJSON(append(t.shell(), command)...))
	}
	return ""
}

// setUser makes the account if it is new, as E2B does.
func (t *translation) setUser(user string) (problem string) {
	if !userForm.MatchString(user) {
		return badUser
	}
	name, _, _ := strings.Cut(user, ":")
	if accountForm.MatchString(name) && name != "root" && name != guestapi.UserName {
		t.addAccount(name)
	}
	t.user = user
	t.add("USER %s", user)
	return ""
}

// newline is a build argument, since no instruction can hold that character.
const newline = "E2B_NEWLINE"

// setEnv lets values name other variables.
func (t *translation) setEnv(pairs []string) (problem string) {
	if len(pairs)%2 != 0 {
		return "needs a value for each name"
	}
	var words []string
	for i := 0; i < len(pairs); i += 2 {
		if !variableForm.MatchString(pairs[i]) {
			return "has a name with more than letters, digits and _"
		}
		words = append(words, pairs[i]+"="+quotedWithVariables(pairs[i+1]))
	}
	if strings.Contains(strings.Join(pairs, ""), "\n") {
		t.add("ARG %s", newline)
	}
	t.add("ENV %s", strings.Join(words, " "))
	return ""
}

func (t *translation) copy(hash, source, target, owner, mode string) (problem string) {
	switch {
	case hash == "" || target == "":
		return "needs a destination and a filesHash"
	case len(t.request.Contexts) == maxCopies:
		return fmt.Sprintf("is past the %d copies that a template can have", maxCopies)
	case !userForm.MatchString(owner):
		return badUser
	case mode != "" && !modeForm.MatchString(mode):
		return "has a mode that is not octal permissions"
	}
	// The SDK has sent only what a pattern matches, and that keeps its path from the folder above the pattern.
	if i := strings.IndexAny(source, "*?[{"); i >= 0 {
		source, _ = path.Split(source[:i])
	}
	to := absolute(cmp.Or(t.workDir, homeOf(t.user)), target)
	if !path.IsAbs(to) {
		return "has a relative destination, and a user who is only a number has no home; set a working folder first"
	}
	if strings.HasSuffix(target, "/") || path.Base(target) == "." {
		to = strings.TrimSuffix(to, "/") + "/"
	}
	context := "e2b-files-" + strconv.Itoa(len(t.request.Contexts))
	t.request.Contexts[context] = contextKeyOf(hash)
	flags := "--from=" + context + " --chown=" + owner
	if mode != "" {
		flags += " --chmod=" + mode
	}
	t.add("COPY %s %s", flags, asJSON(quoted(path.Clean(source)), quoted(to)))
	return ""
}

func absolute(folder, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(folder, name)
}

// homeOf returns "" for a number.
func homeOf(user string) string {
	name, _, _ := strings.Cut(user, ":")
	if name == "root" || name == "0" {
		return "/root"
	} else if !accountForm.MatchString(name) {
		return ""
	}
	return "/home/" + name
}

// finish has each sandbox run the start command, and tries that once in a stage whose files are dropped.
func (t *translation) finish(d definition, id buildID) {
	start := append(t.shell(), cmp.Or(d.StartCmd, "true"))
	ready := append(t.shell(), withGrepAlone(cmp.Or(d.ReadyCmd, "true")))
	t.add(`SHELL ["/bin/sh", "-c"]`)
	t.add("LABEL %s=%s %s=%s %s=%s",
		buildLabel, quoted(id.String()), userLabel, t.user, workDirLabel, quoted(t.workDir))
	if d.StartCmd != "" {
		t.add("LABEL %s=true", api.EntrypointLabel)
		t.add("ENTRYPOINT %s", asJSON(start...))
		t.add("HEALTHCHECK CMD %s", asJSON(ready...))
	}
	if d.StartCmd+d.ReadyCmd != "" {
		t.add("FROM e2b-steps AS e2b-trial")
		t.add("RUN %s", asJSON("/bin/sh", "-c", trialScript, "sh",
			shellescape.QuoteCommand(start), shellescape.QuoteCommand(ready)))
		t.add("FROM e2b-steps")
		t.add(`RUN --mount=from=e2b-trial,source=/etc/passwd,target=/tmp/.e2b-trial ["/bin/sh", "-c", ":"]`)
	}
}

// shell returns the program and the arguments that run a command which is added to them.
func (t *translation) shell() []string {
	script := loginScript
	if t.workDir == "" {
		script = "cd; " + script
	}
	return []string{"/bin/sh", "-c", `exec "$(command -v bash || echo sh)" -c "$0" sh "$1"`, script}
}

// quoted returns a word of a Dockerfile in which nothing is replaced.
func quoted(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(text) + `"`
}

// dollars matches a run of dollar signs, and what would make the last of them the start of a variable.
var dollars = regexp.MustCompile(`\$+[A-Za-z_{]?`)

// quotedWithVariables returns a word in which only $NAME and ${NAME} are replaced. A Dockerfile would drop $$ and $1.
func quotedWithVariables(text string) string {
	text = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
	text = dollars.ReplaceAllStringFunc(text, func(run string) string {
		if len(run) == 2 && run != "$$" {
			return run
		}
		return strings.ReplaceAll(run, "$", `\$`)
	})
	return `"` + strings.ReplaceAll(text, "\n", "${"+newline+"}") + `"`
}

func asJSON(words ...string) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(words) // which cannot fail for strings
	return strings.TrimSpace(encoded.String())
}
