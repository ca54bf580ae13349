package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/state"
)

// A server is a "sublet serve" with default settings and a state folder of its own.
type server struct {
	*client.Client
	admin   *client.Client
	binary  string
	state   state.Folder
	process *exec.Cmd
}

func startServer(binary string) (*server, error) {
	// Not in /tmp, which is often held in memory.
	folder, err := os.MkdirTemp("/var/tmp", "sublet-bench-")
	if err != nil {
		return nil, err
	}
	s := &server{binary: binary, state: state.Folder(folder)}
	s.process = s.command("serve", "--background", "--toolchains=false", "--listen", "127.0.0.1:0")
	var log strings.Builder
	s.process.Stderr = &log
	stdout, err := s.process.StdoutPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, errors.Join(s.process.Wait(), fmt.Errorf("the server did not start: %s", &log), os.RemoveAll(folder))
	}
	// With no retries, which would hide a failure in a slow figure.
	s.Client = &client.Client{Locate: func() (string, error) { return strings.TrimSpace(url), nil }}
	s.admin = &client.Client{Locate: s.Locate}
	if s.Token, err = s.state.Token(project.ProjectID); err == nil {
		s.admin.Token, err = s.state.Token(state.AdminToken)
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *server) command(args ...string) *exec.Cmd {
	command := exec.Command(s.binary, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "SUBLET_STATE=" + string(s.state)}
	return command
}

func (s *server) stop() error {
	// Only the server can delete the files of its subordinate ids.
	_ = s.command("workspace", "rm", "default").Run()
	if err := s.command("stop", "--all").Run(); err != nil {
		_ = s.process.Process.Kill()
	}
	return errors.Join(s.process.Wait(), os.RemoveAll(string(s.state)))
}
