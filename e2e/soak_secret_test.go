package e2e

import (
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// A soakSecret is known to commands by its length, since its value is masked.
type soakSecret struct {
	name   string
	length int
	told   api.Secret
}

func (c *soakClient) setSecret() {
	secret := &soakSecret{name: "soak/" + c.newName()}
	// A queued job could get either value of one that changes.
	if len(c.secrets) > 0 && !c.hasJob() {
		secret = pick(c, c.secrets)
	} else {
		c.secrets = append(c.secrets, secret)
	}
	value := c.soak.secretPrefix + c.newName() + strings.Repeat("x", c.random.IntN(100)) + "."
	secret.length = len(value)
	secret.told = ask(c, c.project.operator.SetSecret, api.SetSecretRequest{InSecret: c.project.inSecret(secret.name), Value: value})
}

func (c *soakClient) rereadSecrets() {
	for _, secret := range c.secrets {
		equal(c.t, "the secret "+secret.name, ask(c, c.project.operator.GetSecret, c.project.inSecret(secret.name)), secret.told)
	}
}
