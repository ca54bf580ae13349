package mask

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
)

const mark = "[masked:s/k]"

func setOf(value string) *Set { return NewSet([]Secret{{Name: "s/k", Value: []byte(value)}}) }

func TestEncodingsAreMaskedWhole(t *testing.T) {
	const value = `p@ss/w0rd +"é"<&>\?~~~`
	quoted, _ := json.Marshal(value)
	for _, text := range []string{
		value, url.QueryEscape(value), url.PathEscape(value), strings.Trim(string(quoted), `"`),
		`p@ss/w0rd +\"\u00e9\"<&>\\?~~~`, `p%40ss/w0rd%20%2B%22%C3%A9%22%3C%26%3E%5C%3F~~~`,
		hex.EncodeToString([]byte(value)), fmt.Sprintf("%X", value), fmt.Sprintf("% x", value),
		base64.StdEncoding.EncodeToString([]byte(value + "\n")), base64.URLEncoding.EncodeToString([]byte(value)),
	} {
		if got := setOf(value).Mask("<" + text + ">"); got != "<"+mark+">" {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestShortAndQuotedValues(t *testing.T) {
	for _, text := range []string{`it'\''s6`, `it'"'"'s6`, `it\'s6`, base64.StdEncoding.EncodeToString([]byte("ait's6@host"))} {
		if got := setOf("it's6").Mask(text); !strings.Contains(got, mark) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestMarksAreNotMaskedAgain(t *testing.T) {
	set := NewSet([]Secret{{Name: "postgres/USER", Value: []byte("postgres")}})
	if got, want := set.Remask("[masked:postgres/USER] [masked:postgres/x]"), "[masked:postgres/USER] [masked:[masked:postgres/USER]/x]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBase64IsMaskedAtEveryPlaceAndWidth(t *testing.T) {
	const value = "dummy-token-0123456789abcdefghij"
	set := setOf(value)
	for before := range 64 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", before) + value + "tail"))
		for _, width := range []int{1, 7, 64, 76, 999} {
			wrapped := regexp.MustCompile(fmt.Sprintf(".{%d}", width)).ReplaceAllString(encoded, "$0\r\n")
			start, end, found := strings.Cut(strings.ReplaceAll(set.Mask(wrapped), "\r\n", ""), mark)
			// Characters that mix the value with its neighbours stay, and so may the lead.
			if hidden := len(encoded) - len(start) - len(end); !found || hidden < len(value)*4/3-1-leadBytes {
				t.Errorf("after %d bytes and at width %d: %s…%s", before, width, start, end)
			}
		}
	}
}

func TestLinesOfAValue(t *testing.T) {
	const key = "-----BEGIN KEY-----\nfirst-line-of-key\n  second-line\nend\n-----END KEY-----\n"
	for text, want := range map[string]string{
		key:                                   mark + "\n",
		strings.ReplaceAll(key, "\n", "\r\n"): mark + "\r\n",
		"3: second-line\n":                    "3: " + mark + "\n",
		"-----BEGIN KEY-----\nother\nend\n":   "-----BEGIN KEY-----\nother\nend\n",
	} {
		if got := setOf(key).Mask(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestArmourHidesNoKeyOnItsLine(t *testing.T) {
	const first = "-----BEGIN KEY----- first-line-of-key"
	if got := setOf(first + "\nsecond-line").Mask(first + " ..."); got != mark+" ..." {
		t.Errorf("got %q", got)
	}
}

func TestWrappedSecretThatWaitsForAnotherKeepsItsStart(t *testing.T) {
	set := NewSet([]Secret{{Name: "s/k", Value: []byte("Xsecretvalue99")}, {Name: "s/longer", Value: []byte("secretvalue99-and-more")}})
	var stream Stream
	got := string(stream.Write(set, fmt.Appendf(nil, "%x\n%x", "X", "secretvalue99"))) + string(stream.Write(set, []byte("\n.")))
	if want := "58\n" + mark + "\n."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOrdinaryTextIsNeitherChangedNorDelayed(t *testing.T) {
	set := NewSet(append(tenSecrets(), Secret{Name: "too/short", Value: []byte("the\n")}, Secret{Name: "a/pin", Value: []byte("1234")}))
	var stream Stream
	for line := range strings.Lines("1\n2\n3\n4\n--- ready ---\n----------\n" + string(prose(t))) {
		if got := string(stream.Write(set, []byte(line))); got != line {
			t.Fatalf("%q came out as %q", line, got)
		}
	}
}

func TestRestOfASecretIsMaskedAfterAFlush(t *testing.T) {
	var stream Stream
	set := setOf("first-second")
	got := string(stream.Write(set, []byte("a first"))) + "|" + string(stream.Flush(set)) + "|" + string(stream.Write(set, []byte("-second.")))
	if want := "a |first|" + mark + "."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func prose(t testing.TB) []byte {
	text, err := os.ReadFile("../../LICENSE")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

// tenSecrets are nine tokens of 20 to 64 characters, and a key of several lines.
func tenSecrets() (secrets []Secret) {
	for _, n := range []int{15, 18, 24, 27, 30, 33, 36, 42, 48} {
		secrets = append(secrets, Secret{Name: fmt.Sprint("token/", n), Value: base64.URLEncoding.AppendEncode(nil, randomBytes(n))})
	}
	content := randomBytes(1200)
	for at := 10; at < 200; at += 16 {
		clear(content[at : at+7]) // as the lengths in an OpenSSH key are
	}
	key := regexp.MustCompile(".{64}").ReplaceAllString(base64.StdEncoding.EncodeToString(content), "$0\n")
	return append(secrets, Secret{Name: "ssh/key", Value: []byte("-----BEGIN KEY-----\n" + key + "-----END KEY-----\n")})
}

func BenchmarkStream(b *testing.B) {
	const size = 64 << 10
	for _, secrets := range []struct {
		name string
		set  *Set
	}{{"ten", NewSet(tenSecrets())}, {"ten and a pin", NewSet(append(tenSecrets(), Secret{Name: "a/pin", Value: []byte("4711")}))}} {
		for _, input := range []struct{ name, text string }{
			{"prose", string(prose(b))}, {"base64", base64.StdEncoding.EncodeToString(randomBytes(size))}, {"yes", "y\n"},
			{"zeros in base64", strings.Repeat("A", 76) + "\n"},
		} {
			b.Run(secrets.name+"/"+input.name, func(b *testing.B) {
				data := []byte(strings.Repeat(input.text, size/len(input.text)+1))[:size]
				var stream Stream
				b.SetBytes(size)
				for b.Loop() {
					stream.Write(secrets.set, data)
				}
			})
		}
	}
}
