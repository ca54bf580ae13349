package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

func rule(host, name, value string) api.HeaderRule {
	return api.HeaderRule{Host: host, Headers: map[string]string{name: value}}
}

func TestMostExactRuleApplies(t *testing.T) {
	var given []api.HeaderRule
	for _, host := range []string{"*.test", "a.b.test:8443", "a.b.test", "*.b.test", "b.test", "10.0.0.1"} {
		given = append(given, rule(host, "X", host))
	}
	set, err := Parse(given, nil)
	if err != nil {
		t.Fatal(err)
	}
	for to, want := range map[string]string{
		"a.b.test:443": "a.b.test", "a.b.test:8443": "a.b.test:8443", "c.a.b.test:443": "*.b.test",
		"b.test:443": "b.test", "ab.test:443": "*.test", "test:443": "", "10.0.0.1:443": "10.0.0.1",
	} {
		destination, _ := egress.ParseDestination(to)
		if got := set.For(destination)["X"].text; got != want {
			t.Errorf("%s: got the rule for %q, want %q", to, got, want)
		}
	}
}

func TestBadRulesAreRefusedWithoutTheirValues(t *testing.T) {
	const key = "a-dummy-key"
	var large []api.HeaderRule
	for _, letter := range "abcdefghijkl" {
		large = append(large, rule(string(letter)+".test", "X", strings.Repeat(key, 2000)))
	}
	for _, c := range []struct {
		cause string
		given []api.HeaderRule
	}{
		{"the host must be", []api.HeaderRule{rule("*", "X", key)}},
		{"the host must be", []api.HeaderRule{rule("10.0.0.0/8", "X", key)}},
		{"the host must be", []api.HeaderRule{rule("https://a.test", "X", key)}},
		{"earlier rule", []api.HeaderRule{rule("a.test", "X", key), rule("A.test.", "Y", key)}},
		{"no rule can set", []api.HeaderRule{rule("a.test", "host", key)}},
		{"name is not", []api.HeaderRule{rule("a.test", "X: "+key, "")}},
		{"one line", []api.HeaderRule{rule("a.test", "X", key+"\r\nY: z")}},
		{"malformed reference", []api.HeaderRule{rule("a.test", "X", key+"${vault://a/b")}},
		{"malformed reference", []api.HeaderRule{rule("a.test", "X", "vault://a/b")}},
		{"has none", []api.HeaderRule{rule("a.test", "X", api.HiddenHeaderValue)}},
		{"32 references", []api.HeaderRule{rule("a.test", "X", key+strings.Repeat("${vault://a/b}", 33))}},
		{"32 KiB", []api.HeaderRule{rule("a.test", "X", strings.Repeat(key, 3000))}},
		{"256 KiB", large},
	} {
		// The mark must not move a present value to another host.
		present, _ := Parse([]api.HeaderRule{rule("*.a.test", "X", key)}, nil)
		_, err := Parse(c.given, present)
		if err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want a refusal with %q", err, c.cause)
		}
	}
}

func TestWhichTextsCountAsKeys(t *testing.T) {
	for _, c := range []struct {
		header, value string
		keys          []string
	}{
		{"Authorization", "Bearer short", []string{"short"}},
		{"Authorization", "Basic bWU6cGFzc3dvcmQ=", []string{"bWU6cGFzc3dvcmQ=", "me:password"}},
		{"Authorization", "Bearer ${vault://a/b}", nil},
		{"X-Api-Key", "short", []string{"short"}},
		{"X-Anything", "long-enough-to-be-one", []string{"long-enough-to-be-one"}},
		{"Api-Version", "2023-06-01", nil},
		{"content-type", "application/json", nil},
	} {
		template, err := parseTemplate(c.value)
		if got := template.Keys(c.header); err != nil || !slices.Equal(got, c.keys) {
			t.Errorf("%s: %s: got %q, %v", c.header, c.value, got, err)
		}
	}
}
