package catalog

import "testing"

func TestPatternsCoverOnlyWhatTheyName(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		covered, not []string
	}{
		{"*", []string{"host", "python", "a.example/b/c:1"}, nil},
		{"host", []string{"host"}, []string{"host:1", "python"}},
		{"python", []string{"python", "python:3.12", "docker.io/library/python:3"}, []string{"host", "python3", "me/python", "python:5000/x", "a.example/python"}},
		{"python:3*", []string{"python:3.12-slim"}, []string{"python:2", "python", "python:3000/x:1"}},
		{"docker.io/*", []string{"python", "me/tool"}, []string{"host", "a.example/python"}},
		{"a.example/team/*", []string{"a.example/team/x:1", "a.example/team/x/y"}, []string{"a.example/teams/x", "a.example.b.example/team/x", "a.example:1/team/x"}},
		{"*.example/x", []string{"a.example/x"}, []string{"other.test/a.example/x"}},
	} {
		for want, names := range map[bool][]string{true: c.covered, false: c.not} {
			for _, text := range names {
				if name, err := NameOf(text); err != nil || covers(c.pattern, name) != want {
					t.Errorf("%s covers %s: want %v (%v)", c.pattern, text, want, err)
				}
			}
		}
	}
}
