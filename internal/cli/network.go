package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
)

func narrowingFlags(flags *pflag.FlagSet, into *api.Narrowing, suffix string) {
	flags.StringSliceVar(&into.AllowHosts, "allow-hosts", nil, "reach only these `hosts` of those that the project allows"+suffix)
	flags.StringSliceVar(&into.DenyHosts, "deny-hosts", nil, "never reach these `hosts`, unless --allow-hosts names them"+suffix)
}

// reachFlags adds the flags that give a new sandbox or job a network.
func reachFlags(command *cobra.Command, into *api.Reach) {
	flags := command.Flags()
	network := flags.Bool("network", false, "let it reach the hosts that the project allows")
	narrowingFlags(flags, &into.Narrowing, "; implies --network")
	earlier := command.PreRun
	command.PreRun = func(command *cobra.Command, args []string) {
		setIf(flags.Changed("allow-hosts") || flags.Changed("deny-hosts"), &into.Network, new(true))
		setIf(flags.Changed("network"), &into.Network, network)
		if earlier != nil {
			earlier(command, args)
		}
	}
}

func networkCell(s api.Sandbox) string {
	if !s.Network {
		return ""
	}
	cell := "on"
	if s.AllowHosts != nil {
		cell = "only [" + strings.Join(s.AllowHosts, ",") + "]"
	}
	if len(s.DenyHosts) > 0 {
		cell += ", not [" + strings.Join(s.DenyHosts, ",") + "]"
	}
	return cell
}

func warnBlocked(hosts []string) {
	if len(hosts) > 0 {
		warn(`the network policy blocked %s; see "sublet project network", and for other causes "sublet audit --kind network.block"`, strings.Join(hosts, ", "))
	}
}

func (a *app) sandboxNetwork() *cobra.Command {
	var request api.SetSandboxNetworkRequest
	command := &cobra.Command{
		Use: "network SANDBOX {on | off}", Short: "Turn a sandbox's network on or off", Args: takes(2, 2),
		Example: "  sublet sandbox network $box on --allow-hosts registry.npmjs.org",
		RunE: a.connected(func(ctx context.Context, s *session, args []string) error {
			if request.SandboxID, request.Network = args[0], args[1] == "on"; !request.Network && args[1] != "off" {
				return errors.New(`the last argument is "on" or "off"`)
			}
			return a.printSandbox(s.SetSandboxNetwork(ctx, request))
		}),
	}
	narrowingFlags(command.Flags(), &request.Narrowing, "")
	command.Flags().BoolVar(&request.Clear, "clear", false, "lift the lists that you do not name; otherwise they stay as they are")
	return command
}
