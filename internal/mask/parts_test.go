package mask

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const serviceAccount = `{
  "type": "service_account",
  "project_id": "my-project-123456",
  "private_key_id": "0123456789abcdef0123",
  "private_key": "-----BEGIN PRIVATE KEY-----\nfirst\u002Bline-of-key\nsecond/line-of-key\n-----END PRIVATE KEY-----\n",
  "client_email": "robot@my-project-123456.iam.example.test",
  "token_uri": "https://oauth2.example.test/token",
  "universe_domain": "example.test"
}`

func TestPartsAreTheCredentialsAndNothingElse(t *testing.T) {
	for value, want := range map[string][]string{
		"postgres://app:hunter2@db.internal/app?sslmode=verify-full": {"hunter2"},
		"postgres://app:p%40ss+w0rd@db/app_production_2024":          {"p@ss+w0rd", "p@ss w0rd", "p%40ss+w0rd"},
		"mongodb+srv://app:a/b#c?d1@one,two/app?retryWrites=true":    {"a/b#c?d1"},
		"redis://:swordfish@cache:6379/0":                            {"swordfish"},
		"postgres://postgres:postgres@localhost:5432/postgres":       nil,
		"amqp://rabbitmq:rabbitmq@queue":                             nil,
		"https://0123456789abcdef@o1.example.test/42":                {"0123456789abcdef"},
		"https://example.test/services/T01/dummy0123456789abcd":      {"dummy0123456789abcd"},
		"https://example.test/a?sv=2024-01-01&sig=ab%2Fcd0123&x=one": {"ab/cd0123", "ab%2Fcd0123"},
		"jdbc:postgresql://db/app?user=reporting&password=swordfish": {"swordfish"},

		`{"user":"reporting1","password":"a\"b\u00e9c","tls":"true","at":"db1.internal:5432"}`: {`a"béc`, `a\"b\u00e9c`},
		`{"a":[{"b":"dummy-0123"},"production"],"tokens":["dummy-4567"],"pin_secret":123456}`:  {"123456", "dummy-0123", "dummy-4567"},
		`{"url":"mysql://app:hunter2@db/app","expires":"2030-01-01T00:00:00Z"}`:                {"hunter2"},

		`host=db1.internal user=app password='it\'s mine' sslmode=require`:         {"it's mine", `it\'s mine`},
		"host=db password=hunter2 dbname=app":                                      {"hunter2"},
		"Data Source=db01,1433;User Id=sa;Password=two words;Initial Catalog=app;": {"two words"},
		"Driver={ODBC Driver 18};Uid=sa;Pwd={a;b}}c1};":                            {"a;b}c1", "a;b}}c1"},
		"AccountName=store01;AccountKey=ZHVtbXk+a2V5==;EndpointSuffix=example.net": {"ZHVtbXk+a2V5=="},
		"[default]\nregion = us-east-1\naws_secret_access_key = dummy/key\n":       {"dummy/key"},

		"app:dummypw99@tcp(db:3306)/app":            {"dummypw99", "dummypw99@tcp(db:3306)/app"},
		"scott/dummypw98@db/orcl":                   {"dummypw98"},
		`{"key":"QWERTYUIOPASDFGH","pin":"482913"}`: {"QWERTYUIOPASDFGH", "482913"},
		"me@example.test:hunter2":                   {"hunter2"},
		"dummy0123456789abcd:":                      {"dummy0123456789abcd"},
		"db:5432:app:reporting:a:b12":               {"a:b12"},
		"Bearer dummy-token":                        {"dummy-token"},
		"db.internal:5432":                          nil,
		"ZHVtbXktdG9rZW4tMDEyMw==":                  nil,
	} {
		if got := Parts([]byte(value)); !slices.Equal(got, want) {
			t.Errorf("%s has the parts %q, want %q", value, got, want)
		}
	}
}

func TestFieldsOfAServiceAccount(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----\nfirst+line-of-key\nsecond/line-of-key\n-----END PRIVATE KEY-----"
	for _, value := range []string{serviceAccount, strings.ReplaceAll(serviceAccount, "\n", "")} {
		set := setOf(value)
		for _, text := range []string{
			key, strings.ReplaceAll(key, "\n", `\n`), "second/line-of-key", "0123456789abcdef0123",
			base64.StdEncoding.EncodeToString([]byte(key + "\n")),
		} {
			if got := set.Mask(text); got != mark {
				t.Errorf("%q became %q", text, got)
			}
		}
		const public = "service_account my-project-123456 https://oauth2.example.test/token example.test private_key"
		if got := set.Mask(public); got != public {
			t.Errorf("got %q", got)
		}
	}
}

func TestEveryFieldIsMaskedAtABoundedCost(t *testing.T) {
	var fields []string
	for i := range 2000 {
		fields = append(fields, fmt.Sprintf(`"f%d":"dummy-%08d"`, i, i))
	}
	value := "{" + strings.Join(fields, ",") + `,"password":"swordfish"}`
	set := setOf(value)
	if got := set.Mask("dummy-00001999 " + base64.StdEncoding.EncodeToString([]byte("swordfish"))); got != mark+" "+mark {
		t.Errorf("got %q", got)
	}
	if forms := len(formsOf(Secret{Value: []byte(value)})); forms > len(fields)+40*maxEncodedParts {
		t.Errorf("%d fields have %d forms", len(fields), forms)
	}
}

func FuzzAnyValueMasksItself(f *testing.F) {
	for _, value := range []string{serviceAccount, "a://b:cdefg@h/i?j=k", `a='b\' c={d}};e: f`, "1:2:3:4:5", "İİ=İİİİİİİİ"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if set := setOf(value); (set != nil) != Maskable([]byte(value)) {
			t.Errorf("%q is maskable: %t", value, set == nil)
		} else if set != nil && !strings.ContainsAny(value, "\r\n") && !strings.Contains(set.Mask(value), mark) {
			t.Errorf("%q is not masked", value)
		}
	})
}
