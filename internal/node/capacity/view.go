package capacity

import (
	"path"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A view is a place at which a sandbox sees a folder. Sandboxes that share an area may see it at different places.
type view struct {
	// inside has a slash at the end.
	inside string
	// gauge is nil for a folder that is not measured.
	gauge *gauge
}

// Exempt says that a sandbox has a folder without a limit at a path, whose files count against no area around it.
// Call [Monitor.Watch] first.
func (m *Monitor) Exempt(s Sandbox, inside string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.views[s] != nil { // or else it has ended
		m.addView(s, inside, nil)
	}
}

// addView needs mu held.
func (m *Monitor) addView(s Sandbox, inside string, g *gauge) {
	m.views[s] = append(m.views[s], view{strings.TrimSuffix(inside, "/") + "/", g})
}

// A user is a sandbox that writes to an area, where it sees that, and the folders within where it sees others.
type user struct {
	sandbox Sandbox
	inside  string
	others  []string
}

// usersOf needs mu held.
func (m *Monitor) usersOf(g *gauge) (users []user) {
	for s := range g.sandboxes {
		for _, v := range m.views[s] {
			if v.gauge != g {
				continue
			}
			u := user{sandbox: s, inside: v.inside}
			for _, other := range m.views[s] {
				if len(other.inside) > len(v.inside) {
					u.others = append(u.others, other.inside)
				}
			}
			users = append(users, u)
		}
	}
	return users
}

// gaugeAt returns the gauge of the measured area that holds a path of a sandbox, or nil.
// It follows no link but /work.
func (m *Monitor) gaugeAt(s Sandbox, name string) *gauge {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.views[s] == nil {
		return nil
	}
	if inHome := strings.HasPrefix(name+"/", "~/"); inHome {
		name = guestapi.UserHome + name[1:]
	} else if !path.IsAbs(name) {
		name = path.Join(s.WorkDir(), name)
	}
	name = path.Clean(name) + "/"
	if rest, inWork := strings.CutPrefix(name, guestapi.WorkDir+"/"); inWork {
		name = s.WorkDir() + "/" + rest
	}
	var innermost view
	for _, v := range m.views[s] {
		if strings.HasPrefix(name, v.inside) && len(v.inside) > len(innermost.inside) {
			innermost = v
		}
	}
	if innermost.gauge == nil || innermost.gauge.Hard {
		return nil
	}
	return innermost.gauge
}
