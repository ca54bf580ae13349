package redact

import (
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
)

// Each credential is between « and ».
var withCredentials = []string{
	`git clone https://u:«hunter2»@example.test/r.git /work/r`,
	`git remote set-url origin 'https://u:«p%40ss!$w0rd»@example.test/r.git'`,
	`git clone https://«ghp_dummy0123456789abcdef»@example.test/r`,
	`git clone https://«dummy»:«x-oauth-basic»@example.test/r`,
	`git clone https://x-access-token:«dummy»@example.test/r`,
	`psql postgres://app:«p@ss»@db:5432/app -c 'select 1'`,
	`psql postgres://app:«ab/cd?ef»@db/app; redis-cli -u redis://:«hunter2»@cache`,
	`echo {"a":"https://u:«hunter2»@one.test","b":"me@other.test"}`,
	`git clone https://[masked:git/user]:«hunter2»@example.test/r`,
	"printf %s 'protocol=https\nhost=example.test\nusername=u\npassword=«two words; & more»\n\n' | git credential approve",
	"printf %s 'host=example.test\nusername=u\npassword=«it'\"'\"'s $ecr3T»\n\n' | git credential approve",
	`printf "username=u\npassword=«two words»\n" | git credential approve; SECRET_KEY_BASE=«dummy» rails s`,
	`export API_TOKEN="«$A"x»; rm -rf data; echo "ok"`,
	`ssh host "TOKEN=«dummy» make deploy && rm -rf data"`,
	`printf 'username=u\npassword=«hunter2»\n' | git credential approve`,
	`curl -H 'Authorization: Bearer «dummy»' -H "X-Api-Key: «dummy»" -H 'Accept: text/plain' https://example.test`,
	`curl -H "authorization: «dummy»" -H 'Cookie: «a=b; c=d»' -H PRIVATE-TOKEN:«dummy» https://example.test`,
	`git -c http.extraHeader="Authorization: Basic «dTpw==»" fetch`,
	`fetch(url, {headers: {"Authorization": "Bearer «dummy»", Accept: "*/*"}})`,
	`curl -u me:«hunter2» a.test; curl -sSu 'me:«two words»' b.test; curl -ume:«hunter2» --proxy-user=me:«x1» c.test`,
	"curl https://example.test \\\n  --user «sk_test_dummy0123456789»: -d a=b",
	`curl 'https://example.test/?a=b&access_token=«dummy»&key=«AIzaDummy0123456789»&page=2'`,
	`tool --password «hunter2» --token=«dummy» --api-key "«two words»" --client-secret '«it'"'"' s»' --verbose`,
	`mysql -u root -p«hunter2» app; sshpass -p «hunter2» ssh -p 22 host; docker login -u me -p «hunter2»`,
	`PGPASSWORD=«hunter2» psql; export GITHUB_TOKEN="«dummy»" AWS_SECRET_ACCESS_KEY='«a/b+c»' MYSQL_PWD=«a\ b»`,
	`docker run -e "DB_PASS=«two words»" -e STRIPE_KEY=«sk_test_dummy0123456789» image`,
	`bash -c 'PGPASSWORD=«hunter2» psql app'; ssh host "TOKEN=$T make deploy"`,
	`PASSWORD='«$ecr3T»' TOKEN=«pa$$word» SECRET="«a\" b»" run`,
	`psql -c "ALTER USER a WITH PASSWORD '«hunter2»'"; APP_KEY=base64:«ZHVtbXktMDEyMzQ1Njc4OQ==» php`,
	`mysql -e "CREATE USER a IDENTIFIED BY '«hunter2»'"`,
	`aws configure set aws_secret_access_key «dummy»; npm config set //registry.test/:_authToken=«dummy»`,
	`mcp-gateway --config '{"exa":{"apiKey":"«dummy»","region":"eu"}}'`,
	`curl -d "{\"password\": \"«hunter2»\", \"user\": \"me\"}" example.test`,
	`connect(host="db", password="«hunter2»"); api_key = '«dummy»'`,
	"cat >c.yml <<E\nuser: me\n  password: «hunter2»\nE",
	"PRIVATE_KEY='«-----BEGIN KEY-----\nAAAA\n-----END KEY-----»' deploy",
}

var ordinary = []string{
	`read -p "Enter password: " pw; rm -rf build; git push --force; echo "done"`,
	`echo "Missing token: " >&2; rm -rf /work/data; echo "cleaned"`,
	`grep -q "^API_TOKEN=" .env || { rm -rf data; echo "reset"; }`,
	"echo 'token: '\nrm -rf data\necho 'done'",
	`git clone ssh://git@example.test/r.git git@example.test:a/b.git https://myorg@dev.example.test/r`,
	`npm view http://localhost:4873/@scope/name http://[::1]/@a https://example.test/@me http://$HOST:$PORT/@a`,
	`git clone https://u:$TOKEN@example.test/r "https://${USER}:${TOKEN}@example.test/r" https://$TOKEN@example.test`,
	`git clone https://u:[masked:git/token]@example.test/r https://[masked:git/token-number-2]@example.test/r`,
	`curl -H "Authorization: Bearer $TOKEN" -H "Authorization: token $(gh auth token)" -u "me:$PASS" example.test`,
	`curl -H 'Authorization: Bearer [masked:a/token]' -H "X-Api-Key: ${KEY}" -u me example.test`,
	`PGPASSWORD="$PW" psql; TOKEN=$(cat token) SECRET= PASSWORD="" A_TOKEN=vault://a/b USE_TOKEN=true run`,
	`tool --token "$TOKEN" --password-stdin --token-file t.txt --no-password db --password --verbose`,
	`docker run -u 1000:1000 -p 80:80 image; mkdir -p a/b; curl example.test | sort -u; mysql -p app`,
	`grep -r "password=" . && grep 'token' file && echo "enter the password: " && PWD=/work BYPASS=all make`,
	`sort --key=2 a; openssl s_client -key=certs/client-2024.pem; initdb --auth=trust; max_tokens=100`,
	"token = get_token()\nif token == other:\n  login(password=args.password, api_key=os.environ['KEY'])",
	`printf 'password=%s\n' "$P"; print(f"Authorization: Bearer {token}")`,
	`the server refused the token: expired; pass --token or set SUBLET_TOKEN`,
}

func TestCredentialsAreRedacted(t *testing.T) {
	for _, marked := range withCredentials {
		pieces := strings.Split(strings.ReplaceAll(marked, "»", "«"), "«")
		command := strings.Join(pieces, "")
		for i := 1; i < len(pieces); i += 2 {
			pieces[i] = Mark
		}
		want := strings.Join(pieces, "")
		if got := Text(command); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if got := Text(want); got != want {
			t.Errorf("a second time, got %s\nwant %s", got, want)
		}
		// An argv is recorded as a shell would quote it.
		quoted := Text(shellescape.QuoteCommand([]string{"bash", "-c", command}))
		for _, part := range []string{"hunter2", "ummy", "two", "words", "w0rd", "ecr3T", "AAAA"} {
			if strings.Contains(quoted, part) {
				t.Errorf("%s is left in %s", part, quoted)
			}
		}
	}
}

func TestReferencesAndOrdinaryCommandsStay(t *testing.T) {
	for _, command := range ordinary {
		if got := Text(command); got != command {
			t.Errorf("got  %s\nwant %s", got, command)
		}
	}
}

func TestTextThatIsMadeToBeSlowLosesItsRest(t *testing.T) {
	got := Text(strings.Repeat("curl/-u/", 1<<17) + " TOKEN=dummy")
	if len(got) > 1<<10 || !strings.HasSuffix(got, Mark) {
		t.Errorf("got %d bytes: %.100s", len(got), got)
	}
}

func FuzzTextWithNoMarkIsUnchanged(f *testing.F) {
	for _, command := range append(withCredentials, ordinary...) {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := Text(text); got != text && !strings.Contains(got, Mark) {
			t.Errorf("%q became %q", text, got)
		}
	})
}

// The repeated texts would show a search that starts again at each of them.
func BenchmarkText(b *testing.B) {
	for _, text := range []string{
		"go test ./... && git commit -m 'Fix it' ", `token="a `, "a://b:c/", "key=", "token=$A", `"token=$A`, "curl -u", "-token ",
		`Authorization: a "`, `\`, `token'`, `curl -u'a `, "[masked:", " token:", `"token=$A` + "\n", "curl/-u/",
	} {
		b.Run(text, func(b *testing.B) {
			long := strings.Repeat(text, 1<<18/len(text)) + `" `
			b.SetBytes(int64(len(long)))
			for b.Loop() {
				Text(long)
			}
		})
	}
}
