package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/client"
	"github.com/sublet-sh/sublet/internal/core/project"
)

// A session is a client that acts in a project.
type session struct {
	*client.Client
	project api.InProject
}

// dial returns a client for the server that the environment names, or else for
// the local one. Without SUBLET_TOKEN, it uses the named token file.
func (a *app) dial(tokenName string) (*client.Client, error) {
	token := strings.TrimSpace(os.Getenv("SUBLET_TOKEN"))
	if remote := strings.TrimSpace(os.Getenv("SUBLET_URL")); remote != "" {
		if parsed, err := url.Parse(remote); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, errors.New("SUBLET_URL must look like http://127.0.0.1:7700")
		}
		if token == "" {
			return nil, errors.New("SUBLET_URL is set and SUBLET_TOKEN is not; set it to a token of that server")
		}
		return &client.Client{Locate: func() (string, error) { return remote, nil }, Token: token}, nil
	}

	folder, err := a.folder()
	if err != nil {
		return nil, err
	}
	local := &localServer{folder: folder, flags: a.serverFlags}
	if _, err := local.locate(); err != nil {
		return nil, err
	}
	if token == "" {
		if token, err = folder.Token(tokenName); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no %s; set SUBLET_TOKEN to the token", folder.TokenFile(tokenName))
		}
	}
	return &client.Client{Locate: local.locate, Token: token}, err
}

// connect returns a session in the given project, or in the token's own if that is empty.
func (a *app) connect(ctx context.Context, projectID string) (*session, error) {
	c, err := a.dial(cmp.Or(projectID, project.Default))
	if err != nil {
		return nil, err
	}
	identity, err := c.Identity(ctx)
	switch {
	case err != nil:
		return nil, err
	case identity.Admin:
		return nil, errors.New("this is the admin token, which acts in no project; use a project's, such as default.token in the state folder")
	case projectID != "" && projectID != identity.ProjectID:
		return nil, fmt.Errorf("the token belongs to the project %q; set SUBLET_TOKEN to one of the project that you named", identity.ProjectID)
	}
	return &session{Client: c, project: api.InProject{ProjectID: identity.ProjectID}}, nil
}

// connected adapts a function that needs a session to cobra.
func (a *app) connected(run func(context.Context, *session, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := a.connect(command.Context(), "")
		if err != nil {
			return err
		}
		return run(command.Context(), s, args)
	}
}

// forEach calls do with every argument, and goes on past one that fails.
func forEach(args []string, do func(string) error) error {
	var errs []error
	for _, arg := range args {
		if err := do(arg); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", arg, err))
		}
	}
	return errors.Join(errs...)
}
