package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestPartsOfAStoredValueAreMasked(t *testing.T) {
	s, password, field := oneProject(t, allGrants...), newValue(), newValue()
	env := map[string]string{
		"URL":  s.secret(t, "db/url", "postgres://app:"+password+"@db/app")["S"],
		"JSON": s.secret(t, "cloud/key", `{"type":"service_account","client_secret":"`+field+`"}`)["S"],
	}
	job := s.job(t, api.RunJobRequest{Env: env, Command: `p=${URL#*app:}; echo "${p%@*} app"; cut -d'"' -f4,8 <<<"$JSON"`})
	equal(t, "a password and a field", job.Output, "[masked:db/url] app\nservice_account\"[masked:cloud/key]\n")
}

func TestLabelThatIsOnlyAPartOfAStoredValueStays(t *testing.T) {
	s := oneProject(t, allGrants...)
	s.secret(t, "db/login", `{"instance":"orders-db-1","password":"`+newValue()+`"}`)
	labels := map[string]string{"db": "orders-db-1"}
	equal(t, "the labels", s.rent(t, api.CreateSandboxRequest{Metadata: labels}).sandbox.Metadata, labels)
}

func TestPasswordsInCommandsAreInNoRecord(t *testing.T) {
	t.Parallel()
	s, password := startServer(t, ownMode(), "--spares", "0"), newValue()
	b := s.rent(t, api.CreateSandboxRequest{})
	for _, cmd := range []string{
		": git clone https://me:" + password + "@git.world.test/app.git",
		`printf '%s' 'protocol=https` + "\nusername=me\npassword=" + password + "\n' | wc -c",
		`printf 'host=git.world.test\npassword=` + password + `\n' | wc -c`,
	} {
		b.sh(t, cmd)
		contains(t, s.job(t, command(cmd)).Command, "[redacted]")
	}
	equal(t, "the command itself gets it", b.sh(t, "password="+password+"; echo ${#password}"), "32\n")
	s.holdsNone(t, password)
}
