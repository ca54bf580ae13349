package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var nodeColumns = []column[api.Node]{
	{"NODE", func(n api.Node) string { return n.Name }},
	{"STATE", func(n api.Node) string { return string(n.State) }},
	{"ROOM", func(n api.Node) string { return either(n.Room, "yes", "no") }},
	{"LOAD", func(n api.Node) string { return strconv.Itoa(n.Load) }},
	{"GVISOR", func(n api.Node) string { return either(n.GVisor, "yes", "no") }},
	{"URL", func(n api.Node) string { return n.URL }},
	{"VERSION", func(n api.Node) string { return n.Version }},
	{"JOINED", func(n api.Node) string { return ago(n.StartedAt) }},
}

func (a *app) nodeCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the nodes", Args: takes(0, 0),
		RunE: a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
			return printList(a, 0, nodeColumns, func(api.Page) (api.List[api.Node], error) { return s.ListNodes(ctx) })
		}),
	}
	remove := &cobra.Command{Use: "rm NODE --yes", Short: "Give up a node that is down, with its workspaces and snapshots", Args: takes(1, 1)}
	sure := remove.Flags().BoolP("yes", "y", false, "confirm that what is on the node is to be forgotten")
	remove.RunE = a.asAdmin(func(ctx context.Context, s *session, args []string) error {
		if !*sure {
			return errors.New("this forgets the node's workspaces and snapshots for good, and its state folder cannot join again; pass --yes to go on")
		}
		node, err := s.DeleteNode(ctx, api.InNode{Name: args[0]})
		if err != nil {
			return err
		}
		return a.print(node, node.Name)
	})
	return group("node", "See the nodes of a cluster", list, remove)
}
