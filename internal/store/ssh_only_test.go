package store

import (
	"database/sql"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/sublet-sh/sublet/api"
)

func TestUpgradeClosesTheKeysThatHostsName(t *testing.T) {
	const releasedSchema = 7
	onBoth(t, func(t *testing.T, src Source) {
		var db *sql.DB
		dialect := goose.DialectSQLite3
		if src.URL == "" {
			db = got(connect(src.File))(t)
		} else {
			db, dialect = got(src.dial(2))(t), goose.DialectPostgres
		}
		got(got(newProvider(dialect, db))(t).UpTo(t.Context(), releasedSchema))(t)
		_, err := db.ExecContext(t.Context(), `
			INSERT INTO projects VALUES ('mine', 'prj_1', 0, '{}', '{}', '{}', 1), ('theirs', 'prj_2', 1, '{}', '{}', '{}', 1);
			INSERT INTO secrets VALUES
				('sec_1', 'mine', 'a/key', 'ciphertext', TRUE, 1, '{}'),
				('sec_2', 'mine', 'a/sealed', 'ciphertext', TRUE, 1, '{"sealed":true}'),
				('sec_3', 'mine', 'a/token', 'ciphertext', TRUE, 1, '{"hosts":["sealed.test"]}'),
				('sec_4', 'mine', 'a/unnamed', 'ciphertext', TRUE, 1, '{}'),
				('sec_5', 'theirs', 'a/key', 'ciphertext', TRUE, 1, '{}');
			INSERT INTO ssh_hosts VALUES
				('ssh_1', 'mine', 'web', 'web:22', 'user', 'key', 'a/key', 1),
				('ssh_2', 'mine', 'forge', 'forge:22', 'user', 'key', 'a/sealed', 1),
				('ssh_3', 'mine', 'mistake', 'db:22', 'user', 'key', 'a/token', 1)`)
		must(t, err, db.Close())

		s := open(t, src)
		must(t, s.DeleteSSHHost("mine", "web", api.Event{}))
		confinements := map[string]api.Confinement{}
		for _, secret := range got(s.AllSecrets(t.Context()))(t) {
			confinements[secret.ID] = secret.Confinement
			same(t, "the value", secret.Ciphertext, "ciphertext")
		}
		same(t, "the confinements", confinements, map[string]api.Confinement{
			"sec_1": {SSHOnly: true}, "sec_2": {Sealed: true}, "sec_3": {SSHOnly: true, Hosts: []string{"sealed.test"}}, "sec_4": {}, "sec_5": {},
		})
	})
}
