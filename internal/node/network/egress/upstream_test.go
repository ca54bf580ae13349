package egress

import "testing"

func TestOnlyAListedNameIsLeftToTheProxy(t *testing.T) {
	list := func(entries ...string) List {
		parsed, err := ParseList(entries)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	for what, c := range map[string]struct {
		policy Policy
		want   bool
	}{
		"by name":              {Policy{Project: list("a.b.test")}, true},
		"by a wildcard":        {Policy{Project: list("*.b.test"), Own: list("*")}, true},
		"by *":                 {Policy{Project: list("*")}, false},
		"for another port":     {Policy{Project: list("*", "a.b.test:22")}, false},
		"by the caller alone":  {Policy{Project: list("*"), Own: list("a.b.test")}, false},
		"but not by a caller":  {Policy{Project: list("a.b.test"), Own: list("c.test")}, false},
		"and denied in a call": {Policy{Project: list("a.b.test"), Denied: list("*.test")}, false},
	} {
		if got := c.policy.mayLeaveToProxy(Destination{Name: "a.b.test", Port: httpsPort}); got != c.want {
			t.Errorf("allowed %s: got %v", what, got)
		}
	}
}
