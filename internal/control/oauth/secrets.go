package oauth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/sublet-sh/sublet/internal/control/project"
)

// A refresh token starts with its family, which is the same for all of one connection.
// So a used one is recognized at any age, with nothing kept for it.
const familyLength = len(project.RefreshPrefix) + 2*project.SecretBytes

func matches(secret, wantHash string) bool {
	return hmac.Equal([]byte(project.Hash(secret)), []byte(wantHash))
}

func familyOf(refreshToken string) string { return refreshToken[:min(len(refreshToken), familyLength)] }

// A pair is the tokens that a client holds at one time.
type pair struct{ access, refresh string }

func firstPair() pair {
	family := project.RefreshPrefix + project.NewSecret()
	return pair{project.AccessPrefix + project.NewSecret(), family + project.NewSecret()}
}

// pairAfter derives the tokens that replace a refresh token, so that a repeated refresh can get the same answer
// though only hashes are stored. That takes both the client's token and the database's salt, which is new each time.
func pairAfter(refreshToken, salt string) pair {
	derive := func(purpose string) string {
		mac := hmac.New(sha256.New, []byte(refreshToken))
		mac.Write([]byte(purpose + " " + salt))
		return hex.EncodeToString(mac.Sum(nil)[:project.SecretBytes])
	}
	return pair{project.AccessPrefix + derive("access"), familyOf(refreshToken) + derive("refresh")}
}
