package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A Project is the record of a project.
type Project struct {
	ID string
	// Serial sorts by age, as the ids of other records do.
	Serial string
	// Slot picks its range of host ids.
	Slot      int
	Defaults  api.Defaults
	Limits    api.Limits
	Network   api.Network
	CreatedAt time.Time
}

var projects = newTable("projects", "id", "serial", "slot", "defaults", "limits", "network", "created_at")

func (p *Project) fields() []any {
	return []any{
		&p.ID, &p.Serial, &p.Slot, asJSON(&p.Defaults), asJSON(&p.Limits), asJSON(&p.Network), instant{&p.CreatedAt},
	}
}

func (p *Project) key() string { return p.Serial }

// CreateProject stores a new project, in the lowest free slot, along with its first grants.
func (s *Store) CreateProject(p Project, event api.Event, first ...Grant) error {
	changes := []change{{`INSERT INTO projects (id, defaults, limits, network, created_at, serial, slot)
		VALUES ($1, $2, $3, $4, $5, $6,
		(SELECT MIN(free) FROM (SELECT 0 AS free UNION SELECT slot + 1 FROM projects) AS candidates
		WHERE free NOT IN (SELECT slot FROM projects)))`,
		[]any{p.ID, asJSON(&p.Defaults), asJSON(&p.Limits), asJSON(&p.Network), instant{&p.CreatedAt}, NewID("prj_")}}}
	for _, grant := range first {
		changes = append(changes, change{grants.insert, grant.fields()})
	}
	return s.administer(event, changes...)
}

// UpdateProject stores the settings that apply makes of a project's present ones.
func (s *Store) UpdateProject(id string, apply func(*Project) error, event api.Event) (p Project, err error) {
	err = s.administerIf(func(tx transaction) (err error) {
		if p, err = one[Project](context.Background(), tx, projects.selectAll+"WHERE id = $1", id); err != nil {
			return err
		}
		if err := apply(&p); err != nil {
			return err
		}
		return applyAll(tx, change{
			"UPDATE projects SET defaults = $2, limits = $3, network = $4 WHERE id = $1",
			[]any{id, asJSON(&p.Defaults), asJSON(&p.Limits), asJSON(&p.Network)},
		})
	}, event)
	return p, err
}

// DeleteProject deletes a project and all its records, apart from its events.
func (s *Store) DeleteProject(id string, event api.Event) error {
	var changes []change
	tables := []string{
		"idempotency_keys", "jobs", "sandboxes", "snapshots", "workspaces",
		"recipes", "ssh_hosts", "secrets", "grants", "tokens", "slots", "built_images", "built_layers",
	}
	for _, table := range tables {
		changes = append(changes, change{"DELETE FROM " + table + " WHERE project_id = $1", []any{id}})
	}
	return s.administer(event, append(changes, change{"DELETE FROM projects WHERE id = $1", []any{id}})...)
}

// Project returns one project.
func (s *Store) Project(ctx context.Context, id string) (Project, error) {
	return one[Project](ctx, s, projects.selectAll+"WHERE id = $1", id)
}

// AllProjects returns every project.
func (s *Store) AllProjects(ctx context.Context) ([]Project, error) {
	return all[Project](ctx, s, projects.selectAll)
}

// Projects lists the projects.
func (s *Store) Projects(ctx context.Context, p api.Page) (api.List[Project], error) {
	return pageBy[Project](ctx, s, "serial", p, nil, projects.selectAll+"WHERE TRUE")
}
