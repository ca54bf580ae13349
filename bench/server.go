package main

import (
	"bufio"
	"encoding/json"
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
	env     []string
	process *exec.Cmd
}

// server starts one that ends with the part.
func (b *bench) server(flags ...string) (*server, error) { return b.serverWith(nil, flags...) }

func (b *bench) serverWith(env []string, flags ...string) (*server, error) {
	folder, err := b.folder()
	if err != nil {
		return nil, err
	}
	s := &server{binary: b.binary, state: state.Folder(folder), env: env}
	s.process = s.command(append([]string{"serve", "--background", "--toolchains=false", "--listen", "127.0.0.1:0"}, flags...)...)
	var log strings.Builder
	s.process.Stderr = &log
	stdout, err := s.process.StdoutPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		return nil, err
	}
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, errors.Join(s.process.Wait(), fmt.Errorf("the server did not start: %s", &log))
	}
	b.undo = append(b.undo, s.stop)
	// With no retries, which would hide a failure in a slow figure.
	s.Client = &client.Client{Locate: func() (string, error) { return strings.TrimSpace(url), nil }}
	s.admin = &client.Client{Locate: s.Locate}
	if s.Token, err = s.state.Token(project.ProjectID); err == nil {
		s.admin.Token, err = s.state.Token(state.AdminToken)
	}
	return s, err
}

// pid returns that of the server itself, which for an ordinary user is a child of the process.
func (s *server) pid() int {
	var announced struct{ PID int }
	content, _ := os.ReadFile(s.state.Path("server.json"))
	_ = json.Unmarshal(content, &announced) // it has started
	return announced.PID
}

func (s *server) command(args ...string) *exec.Cmd {
	command := exec.Command(s.binary, args...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "SUBLET_STATE=" + string(s.state)}, s.env...)
	return command
}

func (s *server) stop() error {
	// Only the server can delete the files of its subordinate ids.
	_ = s.command("workspace", "rm", "default").Run()
	if err := s.command("stop", "--all").Run(); err != nil {
		_ = s.process.Process.Kill()
	}
	return s.process.Wait()
}
