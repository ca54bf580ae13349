package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/text"
)

// A session is a client, and the project that it acts in or on.
type session struct {
	*client.Client
	project api.InProject
}

func isRemote() bool { return strings.TrimSpace(os.Getenv("SUBLET_URL")) != "" }

// givenToken drops the byte order mark that "$(cat FILE)" keeps.
func givenToken() string {
	return strings.TrimSpace(strings.TrimPrefix(os.Getenv("SUBLET_TOKEN"), text.BOM))
}

// retries outlast a restart of the server. Whether to wait for a busy one is for the user to say.
var retries = client.Retry{Outage: 30 * time.Second}

// dial returns a client with SUBLET_TOKEN, for the server that the environment names or else for the local one.
func (a *app) dial(startOnce bool) (*client.Client, error) {
	if isRemote() {
		c, err := client.FromEnv()
		if err == nil {
			c.Retry = retries
		}
		return c, err
	}
	folder, err := a.folder()
	if err = cmp.Or(checkCanServe(), err); err != nil {
		return nil, err
	}
	local := &localServer{folder: folder, toStop: a.stopping, once: startOnce}
	_, err = local.locate()
	return &client.Client{Locate: local.locate, Token: givenToken(), Retry: retries}, err
}

// impatient is for a first call, so that a wrong SUBLET_URL fails at once, and for those that a user is waiting on to leave.
func impatient(c *client.Client) *client.Client {
	brief := *c
	brief.Retry = client.Retry{Outage: 200 * time.Millisecond}
	return &brief
}

// identify makes a command's first call. A local server that dies under it is replaced, which takes a while.
func identify(ctx context.Context, c *client.Client) (api.Identity, error) {
	if text.IsUTF16([]byte(c.Token)) {
		return api.Identity{}, errors.New("SUBLET_TOKEN comes from a file in UTF-16; save that file as UTF-8")
	}
	if isRemote() {
		c = impatient(c)
	}
	return c.Identity(ctx)
}

// dialAsAdmin takes a local server's admin token from its file, since SUBLET_TOKEN is most likely a project's.
func (a *app) dialAsAdmin() (*client.Client, error) {
	c, err := a.dial(true) // or following the trail would undo a stop
	if err != nil {
		return nil, err
	}
	if isRemote() {
		_, err = identify(context.Background(), c)
		return c, err
	}
	folder, err := a.folder()
	if err == nil {
		c.Token, err = folder.Token(state.AdminToken)
	}
	return c, err
}

// localToken returns the token in a project's file, and issues one if there is no file yet.
func (a *app) localToken(ctx context.Context, id string) (string, error) {
	folder, err := a.folder()
	if err != nil {
		return "", err
	}
	if token, err := folder.Token(filepath.Base(id)); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	admin, err := a.dialAsAdmin()
	if err != nil {
		return "", err
	}
	issued, err := admin.CreateToken(ctx, api.CreateTokenRequest{InProject: api.InProject{ProjectID: id}, Name: id + state.TokenSuffix})
	if err != nil {
		return "", err
	}
	return issued.Bearer, folder.WriteToken(id, issued.Bearer)
}

func (a *app) forgetLocalToken(id string) error {
	folder, err := a.folder()
	if err != nil || isRemote() {
		return err
	}
	return os.RemoveAll(folder.TokenFile(id))
}

// connect returns a session with a project's token.
func (a *app) connect(ctx context.Context) (*session, error) {
	c, err := a.dial(false)
	id, fromFile := cmp.Or(a.project, defaultProject), err == nil && c.Token == ""
	if fromFile {
		c.Token, err = a.localToken(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	identity, err := identify(ctx, c)
	switch {
	case fromFile && api.CodeOf(err) == api.Unauthenticated:
		return nil, fmt.Errorf("the token in the state folder's %s%s is revoked or unknown; delete that file to get a new one", id, state.TokenSuffix)
	case err != nil:
		return nil, err
	case identity.Admin:
		return nil, errors.New("this is the admin token, which acts in no project; use a project's, such as default.token in the state folder")
	case a.project != "" && a.project != identity.ProjectID:
		return nil, fmt.Errorf("the token belongs to the project %q; set SUBLET_TOKEN to one of the project that you named", identity.ProjectID)
	}
	return &session{Client: c, project: api.InProject{ProjectID: identity.ProjectID}}, nil
}

// An action is the body of a command that calls a server. It gets the command's arguments.
type action func(context.Context, *session, []string) error

// An adapter makes the session that an action needs, for cobra to run it.
type adapter func(action) func(*cobra.Command, []string) error

// connected is the [adapter] for a project's token.
func (a *app) connected(run action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		return run(command.Context(), s, args)
	}
}

// asAdmin is the [adapter] for the admin's token.
func (a *app) asAdmin(run action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c, err := a.dialAsAdmin()
		if err != nil {
			return err
		}
		return run(command.Context(), &session{Client: c, project: api.InProject{ProjectID: cmp.Or(a.project, defaultProject)}}, args)
	}
}

// asAdminIfPossible is for what a project's token can do in most cases, and the admin's in all.
func (a *app) asAdminIfPossible(run action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if givenToken() == "" {
			return a.asAdmin(run)(command, args)
		}
		c, err := a.dial(false)
		if err != nil {
			return err
		}
		identity, err := identify(command.Context(), c)
		if err != nil {
			return err
		}
		return run(command.Context(), &session{Client: c, project: api.InProject{ProjectID: cmp.Or(a.project, identity.ProjectID, defaultProject)}}, args)
	}
}
