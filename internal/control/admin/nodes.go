package admin

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// ListNodes returns the nodes of the cluster. They are so few that one page holds them.
func (s *Service) ListNodes(ctx context.Context) (api.List[api.Node], error) {
	records, err := s.Store.Nodes(ctx)
	return store.Show(api.List[store.Node]{Data: records}, showNode), err
}

// DeleteNode gives up a node that is down, and what was on it.
func (s *Service) DeleteNode(ctx context.Context, caller project.Caller, name string) (api.Node, error) {
	record, err := s.Store.NodeNamed(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return api.Node{}, api.Errorf(api.NotFound,
			`the cluster has no node of that name; "sublet node ls" shows its nodes`)
	} else if err != nil {
		return api.Node{}, err
	}
	err = s.Store.DeleteNode(name, caller.Event(api.KindAdminServer))
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.Conflict, "the node is not down; stop it first")
	}
	return showNode(record), err
}

// checkWorkspacesReachable keeps a project's files from outliving it, and from passing to a later one of the same id.
func (s *Service) checkWorkspacesReachable(ctx context.Context, project string) error {
	homes, err := s.Store.HomesOfWorkspaces(ctx, project)
	for _, home := range homes {
		if home.State == api.NodeDown {
			return cluster.Absent("one of the project's workspaces", home.Name)
		}
	}
	return err
}

func showNode(n store.Node) api.Node {
	return api.Node{
		Name: n.Name, State: n.State, Room: n.Room, Load: n.Load, GVisor: n.GVisor,
		URL: n.URL, Version: n.Version, StartedAt: n.StartedAt,
	}
}
