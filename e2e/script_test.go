package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// dashAlone returns a layer whose only program is dash, as /bin/sh.
func dashAlone(t *testing.T) v1.Layer {
	t.Helper()
	testenv.NeedPrograms(t, "dash", "ldd")
	program := must(exec.LookPath("dash"))(t)
	entries := []entry{fileEntry("bin/sh", string(must(os.ReadFile(program))(t)))}
	for word := range strings.FieldsSeq(string(must(exec.Command("ldd", program).Output())(t))) {
		if strings.HasPrefix(word, "/") {
			entries = append(entries, fileEntry(word[1:], string(must(os.ReadFile(word))(t))))
		}
	}
	return layerOf(t, entries...)
}

func TestScriptNeedsNoProgramButItsShell(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		d := newDepot(t)
		for shell, image := range map[string]string{
			"bash": "",
			"dash": d.push(t, "dash:1", imageOf(t, nil, dashAlone(t))),
			"ash":  d.push(t, "ash:1", imageOf(t, nil, busybox(t))),
		} {
			env := map[string]string{"PATH": "/nowhere", "IFS": "e"}
			job := s.job(t, api.RunJobRequest{Image: image, Env: env, Command: "echo ran; exit 3"})
			equal(t, shell+", a job", []any{job.Output, job.Outcome}, []any{"ran\n", exited(3)})

			b := s.rent(t, api.CreateSandboxRequest{Image: image, Env: env})
			const text = " it's \\n \"$x\" `é`\x01\u0081 \r\n\n\t'"
			quoted := "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
			equal(t, shell+", any text", b.sh(t, "printf %s "+quoted+"; : # no last line end"), text)
			long := strings.Repeat("n=$((n + 1))\n", 12_000) + "echo $n $# $_sublet $_sublet_nl"
			equal(t, shell+", more than an argument holds", b.sh(t, long), "12000 0\n")
			equal(t, shell+", its descriptor", b.sh(t, "(: <&8) 2>/dev/null || echo closed"), "closed\n")
			arguments := b.sh(t, `: marker; while read -r line || [ "$line" ]; do echo "$line"; line=; done </proc/$$/cmdline`)
			lacks(t, arguments, "marker")
			reads := script(`read -r line; echo "got $line"`)
			reads.Stdin = "input\n"
			equal(t, shell+", its stdin", must(b.try(t, reads))(t).Stdout, "got input\n")
		}
	})
}

func TestScriptThatWasNotReadIsNoSuccess(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		// run has both kinds of start-up file run before a list and before a lone program.
		run := func(startUp string, verify func(what, output string, outcome api.Outcome)) {
			must(b.write(t, "/home/user/.bash_profile", startUp))(t)
			for _, cmd := range []string{"echo ran; :", "echo ran"} {
				env := map[string]string{"BASH_ENV": "/home/user/.bash_profile"}
				result := must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: cmd, Env: env}}))(t)
				verify(fmt.Sprintf("%q after BASH_ENV %q", cmd, startUp), result.Stdout+result.Stderr, result.Outcome)
				out := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: cmd}, Login: true}).wait(t)
				verify(fmt.Sprintf("%q after the profile %q", cmd, startUp), textOf(out), out.Outcome)
			}
		}
		for _, harmless := range []string{"exec 3>&1 9</dev/null", "ulimit -n 4", "set -aeu; IFS=e PATH="} {
			run(harmless, func(what, output string, outcome api.Outcome) {
				equal(t, what, []any{output, outcome}, []any{"ran\n", exited(0)})
			})
		}
		for _, fatal := range []string{"exit 0", "exec true", "exec 8</dev/null", "trap 'exit 0' EXIT; exec 8<&-"} {
			run(fatal, func(what, output string, outcome api.Outcome) {
				equal(t, what+" has failed", *outcome.ExitCode != 0, true)
				contains(t, output, "none of it ran")
				lacks(t, "\n"+output, "\nran\n")
			})
		}
		equal(t, "a descriptor of the script's own", b.sh(t, "exec 3>&1 8>&1; trap 'echo a >&3; echo b >&8' EXIT"), "a\nb\n")
	})
}

func TestScriptFileThatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, ownMode())
	workspace := strings.ToLower(t.Name())
	b := s.rent(t, api.CreateSandboxRequest{Workspace: workspace})
	for content, cause := range map[string]string{
		`#!/bin/sh\r\necho ran\r\n`:           "CRLF",
		`#!/bin/sh -e\r\necho ran\r\n`:        "CRLF",
		`#!/usr/bin/env bash\r\necho ran\r\n`: "CRLF",
		`#!/bin/sh\recho ran\r`:               "(CR)",
		`\xef\xbb\xbf#!/bin/sh\nexit 1\n`:     "byte order mark",
		`\xff\xfe#\0!\0/\0b\0\n\0`:            "UTF-16",
		`#! /no/python -u\nprint(1)\n`:        "interpreter /no/python does not exist",
	} {
		b.sh(t, "printf '"+content+"' >s.sh; chmod +x s.sh")
		job := s.job(t, api.RunJobRequest{Workspace: workspace, Argv: []string{"./s.sh"}})
		equal(t, content+" as argv", strings.Count(job.Output, cause), 1)
		if !strings.Contains(cause, "order mark") { // which bash runs all the same
			contains(t, b.exec(t, "./s.sh 'an argument'").Stderr, "sublet: ./s.sh: ", cause)
		}
	}
	equal(t, "another file of that name", b.exec(t, "cd /tmp && ./s.sh 2>/dev/null").Stderr, "")
	b.sh(t, `printf '#!/bin/sh\nexit 127 #\r\n' >s.sh`)
	equal(t, "a script that has run", b.exec(t, "./s.sh").Stderr, "")
	b.sh(t, "echo 'echo ran' >s.sh")
	contains(t, s.job(t, api.RunJobRequest{Workspace: workspace, Argv: []string{"./s.sh"}}).Output, "no #! line")
}
