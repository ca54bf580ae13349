package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
)

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return int(port), nil
}

func (a *app) sandboxURL() *cobra.Command {
	var request api.PortURLRequest
	command := &cobra.Command{
		Use: "url SANDBOX PORT", Short: "Print a link to a web server in a sandbox", Args: takes(2, 2),
		Example: "  sublet sandbox start $box -- python3 -m http.server 8000\n  curl \"$(sublet sandbox url $box 8000)\"",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) (err error) {
			request.SandboxID = args[0]
			if request.Port, err = parsePort(args[1]); err != nil {
				return err
			}
			link, err := s.PortURL(ctx, request)
			if err != nil {
				return err
			}
			return a.print(link, link.URL)
		}),
	}
	command.Flags().Var((*seconds)(&request.ExpiresS), "expires", "how long the link works, up to 24h (default 1h)")
	return command
}

// A forwarding is a port of this machine that leads to one of a sandbox.
type forwarding struct {
	Listen   string `json:"listen"`
	Port     int    `json:"port"`
	listener net.Listener
}

func (a *app) sandboxForward() *cobra.Command {
	command := &cobra.Command{
		Use: "forward SANDBOX [LOCAL:]PORT...", Short: "Forward TCP ports of this machine to a sandbox, until Ctrl-C", Args: takes(2, -1),
		Long:    "Forward TCP ports of this machine to a sandbox, until Ctrl-C. A LOCAL of 0 takes a free port.\nWhoever can connect here needs no token.",
		Example: "  sublet sandbox forward $box 5432\n  sublet sandbox forward $box 15432:5432 6379",
	}
	bind := command.Flags().String("bind", "127.0.0.1", "the `address` to listen on")
	command.RunE = a.connected(func(ctx context.Context, s *session, args []string) error {
		at := api.InSandbox{SandboxID: args[0]}
		if sandbox, err := s.GetSandbox(ctx, at); err != nil {
			return err
		} else if sandbox.EndedAt != nil {
			return errors.New("the sandbox has ended")
		}
		serving, ctx := errgroup.WithContext(ctx)
		for _, ports := range args[1:] {
			f, err := listenFor(*bind, ports)
			if err != nil {
				return fmt.Errorf("%s: %w", ports, err)
			}
			if err := a.print(f, fmt.Sprintf("%s leads to port %d", f.Listen, f.Port)); err != nil {
				return err
			}
			serving.Go(func() error { return s.forward(ctx, f.listener, api.InPort{InSandbox: at, Port: f.Port}) })
		}
		return serving.Wait()
	})
	return command
}

func listenFor(address, ports string) (f forwarding, err error) {
	local, inside, differ := strings.Cut(ports, ":")
	if !differ {
		inside = local
	}
	if f.Port, err = parsePort(inside); err != nil {
		return f, err
	}
	if f.listener, err = net.Listen("tcp", net.JoinHostPort(address, local)); err != nil {
		return f, fmt.Errorf("%w; choose another as LOCAL:PORT", err)
	}
	f.Listen = f.listener.Addr().String()
	return f, nil
}

// forward serves a listener until the sandbox has ended, or the token no longer works.
func (s *session) forward(ctx context.Context, listener net.Listener, to api.InPort) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		go func() {
			defer conn.Close()
			inside, err := s.DialPort(ctx, to)
			switch local, _ := conn.(*net.TCPConn); {
			case err == nil:
				duplex.Join(local, inside)
			case api.CodeOf(err) == api.SandboxEnded || api.CodeOf(err) == api.Unauthenticated:
				giveUp(err)
			default:
				warn("%v", err)
			}
		}()
	}
}
