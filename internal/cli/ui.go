package cli

import (
	"context"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

// A dashboardLink is what "sublet ui" prints.
type dashboardLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *app) uiCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ui", Short: "Open the dashboard in a browser, signed in", Args: takes(0, 0),
		Long: `Print a link that signs one browser in to the dashboard, and open it.

The browser acts as SUBLET_TOKEN. Without that, it acts as the admin, or with
--project as that project alone. BROWSER names the program that opens the link.`,
		Example: "  sublet ui\n  sublet ui --project ci --no-open",
	}
	noOpen := command.Flags().Bool("no-open", false, "only print the link")
	run := func(ctx context.Context, s *session, _ []string) error {
		link, err := a.linkToDashboard(ctx, s)
		if err != nil {
			return err
		}
		if !a.json {
			warn("this link signs in once, within %.0f minutes", time.Until(link.ExpiresAt).Minutes())
		}
		if browser := findBrowser(); browser != "" && !*noOpen {
			if err := openLink(browser, link.URL); err != nil {
				warn("cannot start a browser, so open the link yourself: %v", err)
			}
		}
		return a.print(link, link.URL)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if a.project != "" && givenToken() == "" {
			return a.connected(run)(command, args)
		}
		return a.asAdminIfPossible(run)(command, args)
	}
	return command
}

func (a *app) linkToDashboard(ctx context.Context, s *session) (dashboardLink, error) {
	link, err := s.CreateDashboardLink(ctx)
	if err != nil {
		return dashboardLink{}, err
	}
	// Browsers send a fragment to no server, so no proxy logs the code.
	fragment := url.Values{"code": {link.Code}}
	if a.project != "" {
		fragment.Set("project", a.project)
	}
	server, err := s.Locate()
	return dashboardLink{URL: strings.TrimSuffix(server, "/") + api.DashboardPath + "#" + fragment.Encode(), ExpiresAt: link.ExpiresAt}, err
}

// findBrowser returns the program that opens pages, or "" on a machine with no screen.
func findBrowser() string {
	switch chosen, _, _ := strings.Cut(os.Getenv("BROWSER"), ":"); {
	case chosen != "":
		return chosen
	case runtime.GOOS == "darwin":
		return "open"
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		return "xdg-open"
	}
	return ""
}

// openLink gives the browser a private file that leads to the link, since every user of the machine can read an argument.
func openLink(browser, link string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	file := filepath.Join(cache, "sublet", "dashboard.html")
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	page := `<!doctype html><title>Sublet</title><meta http-equiv="refresh" content="0; url=` + html.EscapeString(link) + `">`
	if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
		return err
	}
	opener := exec.Command(browser, file)
	opener.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it outlives the terminal
	return opener.Start()
}
